"""The command `trend`."""
