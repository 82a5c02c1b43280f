"""Floats of 16 and 32 bits, as `model/column.py` has them."""

import numpy as np

from recourse_engine.model.column import MOST_DECIMALS
from recourse_engine.solve.compiler.jit import kernel

LARGEST_HALF, FINEST_HALF = 65504.0, 2.0**-24


@kernel
def narrowed(value: float, bits: float) -> float:
    if bits == 32:
        return np.float64(np.float32(value))
    if bits == 64 or not abs(value) < np.inf:
        return value
    spacing = FINEST_HALF  # numba has no 16-bit floats
    while abs(value) >= 2048 * spacing and spacing < LARGEST_HALF:
        spacing *= 2
    half = np.rint(value / spacing) * spacing
    return half if abs(half) <= LARGEST_HALF else half * np.inf


@kernel
def as_decimal(value: float, bits: float) -> float:
    """It rises with the value, since each result is saved as the float that it came from."""
    stored, unit = narrowed(value, bits), 1.0
    for _ in range(MOST_DECIMALS):
        decimal = np.rint(stored * unit) / unit
        if narrowed(decimal, bits) == stored:
            return decimal
        unit *= 10
    return stored
