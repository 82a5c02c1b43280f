"""How the kernels become machine code. It knows nothing of audits."""

LANES = 16
"""Of a vector. It stands here so that arrays can be laid out without importing numba."""
