"""What may change, and at what cost."""
