"""Decision trees whose leaves add up, as flat arrays."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

LEAF = NO_SET = -1
NODE = np.dtype(
    [
        ("value", "f8"),  # a leaf's score, or the mean of the leaves below in the training data
        ("feature", "i4"),  # or LEAF
        ("left", "i4"),  # the right child follows it
        ("cut", "i4"),  # the first cell that goes right
        ("set", "i4"),  # or else where `sets` says for each cell whether it goes right
        ("missing_right", "?"),
    ],
    align=True,
)
PLACES_AT_ONCE = 60_000
"""People times trees, so that a walk's arrays stay in the processor's cache."""


@dataclass(frozen=True, eq=False)
class Forest:
    nodes: np.ndarray
    """Tree after tree, each with its root first."""
    roots: np.ndarray
    sets: np.ndarray

    @cached_property
    def features(self) -> list[int]:
        return [at for at in np.unique(self.nodes["feature"]).tolist() if at != LEAF]

    @cached_property
    def largest_leaves(self) -> np.ndarray:
        """In size, for each tree."""
        sizes = np.where(self.nodes["feature"] == LEAF, np.abs(self.nodes["value"]), 0.0)
        return np.maximum.reduceat(sizes, self.roots)

    def moved(self, places: Mapping[int, int], cells: Mapping[int, np.ndarray]) -> "Forest":
        """Given each feature's new place, and the old cell of each of its new cells."""
        nodes, sets, size = self.nodes.copy(), [np.zeros(0, bool)], 0
        for at in self.features:
            mine = self.nodes["feature"] == at
            by_cut, by_set = mine & (nodes["set"] == NO_SET), mine & (nodes["set"] != NO_SET)
            nodes["feature"][mine] = places[at]
            nodes["cut"][by_cut] = np.searchsorted(cells[at], nodes["cut"][by_cut])
            starts, which = np.unique(nodes["set"][by_set], return_inverse=True)
            nodes["set"][by_set] = size + which * len(cells[at])
            sets.append(self.sets[starts[:, None] + cells[at]].ravel())
            size += len(sets[-1])
        return replace(self, nodes=nodes, sets=np.concatenate(sets))

    def goes_right(self, nodes: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """For splits by their numbers, and a cell of each one's feature."""
        right = cells >= self._columns["cut"].take(nodes)
        if not cells.all():
            right |= (cells == 0) & self._columns["missing_right"].take(nodes)
        if len(self.sets):
            starts = self._columns["set"].take(nodes)
            right = np.where(starts == NO_SET, right, self.sets.take(starts + cells, mode="clip"))
        return right

    def add_to(self, total: np.ndarray, cells: np.ndarray) -> None:
        """In the order of the trees, and in the precision of `total`."""
        values = self.nodes["value"].astype(total.dtype)
        for people in self._blocks(len(cells)):
            leaves = values.take(self._walk(cells[people]))
            leaves[0] += total[people]
            total[people] = np.add.accumulate(leaves)[-1]

    def attribution(self, cells: np.ndarray) -> np.ndarray:
        """By (person, feature). Each split on a path is credited with how it moves the mean."""
        parts = np.zeros(cells.shape)
        for people in self._blocks(len(cells)):
            self._walk(cells[people], parts[people].reshape(-1))
        return parts

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(self.nodes[name]) for name in NODE.names or ()}

    def _blocks(self, people: int) -> Iterator[slice]:
        size = PLACES_AT_ONCE // len(self.roots) + 1
        return (slice(start, start + size) for start in range(0, people, size))

    def _walk(self, cells: np.ndarray, parts: np.ndarray | None = None) -> np.ndarray:
        """The leaves by (tree, person). All walk together, one level at a time."""
        columns, (people, width) = self._columns, cells.shape
        cells, here = cells.astype(np.int32).ravel(), np.repeat(self.roots, people)
        rows = np.tile(np.arange(people, dtype=np.int32) * width, len(self.roots))
        leaves, walking = here.copy(), np.arange(len(here))
        while len(here):
            features = columns["feature"].take(here)
            if features.min() == LEAF:
                leaves[walking], rest = here, np.flatnonzero(features != LEAF)
                here, rows, walking, features = (x[rest] for x in (here, rows, walking, features))
            below = columns["left"].take(here) + self.goes_right(here, cells.take(rows + features))
            if parts is not None:
                steps = columns["value"].take(below) - columns["value"].take(here)
                parts += np.bincount(rows + features, steps, len(parts))
            here = below
        return leaves.reshape(len(self.roots), people)
