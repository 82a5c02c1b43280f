"""Bounds a node's trees. `solve/trees.py` describes the arrays."""
