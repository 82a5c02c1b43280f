"""One person's leaves for the integer program. It shares no code with the search's planting."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recourse_engine.model.forest import LEAF, NO_SET
from recourse_engine.solve.trees import FIXED, Trees


class Leaf(NamedTuple):
    value: float
    needs: dict[int, frozenset[int]]
    """For some levers, the cells of the options that reach it."""

    def holds(self, cells: np.ndarray) -> bool:
        return all(cells[lever] in allowed for lever, allowed in self.needs.items())


def reachable_leaves(
    trees: Trees, places: np.ndarray, options: list[np.ndarray]
) -> list[list[Leaf]]:
    """For each of the model's own trees. `places` has the person's fixed features."""
    if not len(trees.trees):
        return []
    every = [frozenset(of_lever["cell"].tolist()) for of_lever in options]

    def goes_right(fork: np.record, cell: int) -> bool:
        if fork["set"] != NO_SET:
            return bool(trees.sets[fork["set"] + cell])
        return bool(cell >= fork["cut"] if cell else fork["missing_right"])

    def below(root: int) -> Iterator[Leaf]:
        pending: list[tuple[int, dict[int, frozenset[int]]]] = [(root, {})]
        while pending:
            at, needs = pending.pop()
            fork, lever = trees.forks[at], int(trees.forks["lever"][at])
            if fork["place"] == LEAF:
                yield Leaf(float(fork["value"]), needs)
            elif lever == FIXED:
                pending.append((fork["left"] + goes_right(fork, int(places[fork["place"]])), needs))
            else:
                cells = needs.get(lever, every[lever])
                right = frozenset(cell for cell in cells if goes_right(fork, cell))
                for child, part in enumerate((cells - right, right), start=int(fork["left"])):
                    pending += [(child, needs if part == cells else needs | {lever: part})] * bool(
                        part
                    )

    return [list(below(root)) for root in trees.trees["root"][trees.trees["is_scored"]].tolist()]


def affordable(
    leaves: list[Leaf], options: list[np.ndarray], cutoff: float, cap: int
) -> list[Leaf]:
    """`options` are those within the cutoff."""
    kept = []
    for leaf in leaves:
        firsts = [
            next(
                (x for x in options[lever][["cell", "cost", "moves"]].tolist() if x[0] in cells),
                (0, np.inf, True),
            )
            for lever, cells in leaf.needs.items()
        ]
        if sum(x[1] for x in firsts) <= cutoff * (1 + 1e-9) and sum(x[2] for x in firsts) <= cap:
            kept.append(leaf)
    return kept


def told_apart(trees: list[list[Leaf]], lever: int, options: np.ndarray) -> np.ndarray:
    """Of a lever's options that gain alike and reach the same leaves, only the cheapest."""
    sets = {leaf.needs[lever] for leaves in trees for leaf in leaves if lever in leaf.needs}
    firsts: dict[object, int] = {}
    for at, (cell, gain) in enumerate(options[["cell", "gain"]].tolist()):
        firsts.setdefault((gain, *(cell in cells for cells in sets)), at)
    return options[list(firsts.values())]
