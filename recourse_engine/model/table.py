"""A term that looks its score up in a table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Term:
    features: tuple[int, ...]
    table: np.ndarray
    bins: tuple[np.ndarray, ...]
    """For each of its features, the table index of each cell."""

    def scores(self, cells: np.ndarray) -> np.ndarray:
        places = self._offsets[0].take(cells[:, self.features[0]])
        for feature, offsets in zip(self.features[1:], self._offsets[1:], strict=True):
            places += offsets.take(cells[:, feature])
        return self.table.take(places)

    @cached_property
    def _offsets(self) -> list[np.ndarray]:
        """For each axis, each cell's part of an index into the flat table, which is quickest."""
        shape = self.table.shape
        return [
            bins.astype(np.intp) * math.prod(shape[at + 1 :]) for at, bins in enumerate(self.bins)
        ]

    def moved(self, places: Mapping[int, int], cells: Mapping[int, np.ndarray]) -> "Term":
        """Given each feature's new place, and the old cell of each of its new cells."""
        bins = tuple(b[cells[at]] for at, b in zip(self.features, self.bins, strict=True))
        return Term(tuple(places[at] for at in self.features), self.table, bins)

    def differs_from_previous(self, axis: int) -> np.ndarray:
        """For each cell but the first along an axis, whether some score changes on entering it."""
        slices = np.moveaxis(self.table, axis, 0).reshape(self.table.shape[axis], -1)
        before, after = self.bins[axis][:-1], self.bins[axis][1:]
        differs = before != after
        differs[differs] = (slices[before[differs]] != slices[after[differs]]).any(axis=1)
        return differs
