"""One reader for each model format."""
