"""From data files to people: sources, values and groups."""
