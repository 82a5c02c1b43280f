"""Outcomes to statistics to findings. Nothing here reads or writes a file."""
