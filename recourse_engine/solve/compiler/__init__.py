"""How the kernels become machine code. It knows nothing of audits."""
