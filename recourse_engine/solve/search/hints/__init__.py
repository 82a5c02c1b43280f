"""Choices that affect speed alone. Nothing here closes a node or drops an option."""
