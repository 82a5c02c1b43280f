"""Changes between two runs, and over many."""
