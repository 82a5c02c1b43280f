"""A `Curve` on a range of values. It lies in `Links.numbers`, from some start."""

import numpy as np

from recourse_engine.model.curve import FIRST_TERM, LARGEST, ORIGIN, RATE, TERMS
from recourse_engine.solve.compiler.jit import kernel, signed

WIDTH = FIRST_TERM + TERMS
PIECES, TURNS, SLACK, FIRST_PIECE = range(4)


@kernel
def curve_range(numbers: np.ndarray, start: int, low: float, high: float) -> tuple[float, float]:
    first = curve_at(numbers, start, low)
    if low == high:
        return first, first
    last, turns = curve_at(numbers, start, high), signed(numbers[start + TURNS])
    least, most = min(first, last), max(first, last)
    places = start + FIRST_PIECE + signed(numbers[start + PIECES]) * WIDTH
    for at in range(places, places + turns):
        if low <= numbers[at] <= high:
            least, most = min(least, numbers[at + turns]), max(most, numbers[at + turns])
    slack = numbers[start + SLACK]
    return least - slack - 1e-9 * abs(least), most + slack + 1e-9 * abs(most)


@kernel
def curve_at(numbers: np.ndarray, start: int, value: float) -> float:
    piece, beyond = signed(0), signed(numbers[start + PIECES])
    while beyond - piece > 1:
        middle = (piece + beyond) // 2
        is_past = numbers[start + FIRST_PIECE + middle * WIDTH] <= value
        piece, beyond = (middle, beyond) if is_past else (piece, middle)
    at = start + FIRST_PIECE + piece * WIDTH
    along = (min(max(value, -LARGEST), LARGEST) - numbers[at + ORIGIN]) * numbers[at + RATE]
    total = numbers[at + WIDTH - 1]
    for term in range(TERMS - 2, -1, -1):
        total = total * along + numbers[at + FIRST_TERM + term]
    return total
