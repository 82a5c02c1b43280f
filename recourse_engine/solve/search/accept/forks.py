"""Follows the trees' splits, for one plan or for a box of plans."""

import numpy as np

from recourse_engine.model.forest import LEAF, NO_SET
from recourse_engine.solve.compiler.jit import inlined, kernel
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.trees import Trees


@inlined
def goes_right(trees: Trees, fork: np.record, zone: int) -> bool:
    if fork.set != NO_SET:
        return trees.sets[np.uint32(fork.set) + np.uint32(zone)]
    return (zone >= fork.cut) | ((zone == 0) & fork.missing_right)


@inlined
def leaf_value(trees: Trees, tree: np.record, places: np.ndarray) -> float:
    fork = trees.forks[tree.root]
    while fork.place != LEAF:
        right = goes_right(trees, fork, places[np.uint32(fork.place)])
        fork = trees.forks[fork.left + np.uint32(right)]
    return fork.value


@inlined
def rounded(score: float, is_float32: bool) -> float:
    """Adding two float32 in 64 bits, and rounding, gives what adding them in 32 bits does."""
    return np.float64(np.float32(score)) if is_float32 else score


@kernel
def add_trees(trees: Trees, places: np.ndarray, score: float, is_float32: bool) -> float:
    """For a search that has one model."""
    score = rounded(score, is_float32)
    for tree in trees.trees:
        if tree.is_scored:
            score = rounded(score + leaf_value(trees, tree, places), is_float32)
    return score


@kernel
def add_tree_ranges(
    scratch: Scratch, trees: Trees, ranges: np.ndarray, model: np.record, at: int, is_inside: bool
) -> None:
    """Adds each tree's lowest and highest leaf in a box. Rounding keeps their order.

    `is_inside` says that the box lies in the one that `find_entrances` was given last.
    """
    lowest, highest = (
        rounded(model.lowest, model.is_float32),
        rounded(model.highest, model.is_float32),
    )
    for tree in trees.trees:
        if tree.is_scored and tree.model == at:
            low, high = _leaf_range(trees, tree.entrance if is_inside else tree.root, ranges)
            lowest = rounded(lowest + low, model.is_float32)
            highest = rounded(highest + high, model.is_float32)
    model.lowest, model.highest = lowest, highest
    scratch.state[0].work += len(trees.trees) * (4 if is_inside else 20)


@kernel
def find_entrances(trees: Trees, ranges: np.ndarray) -> None:
    """For each tree, the first split that parts a box."""
    for tree in trees.trees:
        at = tree.root
        while trees.forks[at].place != LEAF:
            fork = trees.forks[at]
            first, last = ranges[fork.place, 0], ranges[fork.place, 1]
            right = goes_right(trees, fork, first)
            if first != last and _goes_both_ways(trees, fork, first, last, right):
                break
            at = fork.left + np.uint32(right)
        tree.entrance = at


@inlined
def _leaf_range(trees: Trees, start: int, ranges: np.ndarray) -> tuple[float, float]:
    low, high, waiting, fork = np.inf, -np.inf, 0, trees.forks[start]
    while True:
        while fork.place != LEAF:
            first, last = ranges[np.uint32(fork.place), 0], ranges[np.uint32(fork.place), 1]
            right = goes_right(trees, fork, first)
            if first != last and _goes_both_ways(trees, fork, first, last, right):
                trees.parts[waiting].fork = fork.left + np.uint32(not right)
                waiting += 1
            fork = trees.forks[fork.left + np.uint32(right)]
        low, high = min(low, fork.value), max(high, fork.value)
        if waiting == 0:
            return low, high
        waiting -= 1
        fork = trees.forks[trees.parts[waiting].fork]


@kernel
def _goes_both_ways(trees: Trees, fork: np.record, first: int, last: int, right: bool) -> bool:
    found = goes_right(trees, fork, last) != right
    for zone in range(first + 1, last if fork.set != NO_SET else min(first + 2, last)):
        found |= goes_right(trees, fork, zone) != right
    return found
