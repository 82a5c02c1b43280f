"""A term that is a straight line."""

from typing import NamedTuple

import numpy as np


class Slope(NamedTuple):
    feature: int
    weight: float
    centre: float
    """A missing value scores 0, as this one does. A table adds what an imputer makes of it."""

    def scores(self, people: np.ndarray) -> np.ndarray:
        values = people[:, self.feature]
        return np.where(np.isnan(values), 0.0, self.weight * (values - self.centre))
