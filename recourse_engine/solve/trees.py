"""Trees as flat arrays, with the memory in which the search holds one person's leaves.

A table that joins three levers or more is bounded as a tree too. A split tests a feature's zone,
which for a feature of a model's own trees is its cell.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recourse_engine.model.forest import LEAF, NO_SET, NODE, Forest
from recourse_engine.solve.tables import Tables, record
from recourse_engine.solve.variables import Variables

FIXED = -1
MOST_BANDS = 63
"""A leaf holds a set of them in one signed integer."""
STACK_COPIES = 48

FORK = record(
    value="f8",
    left="u4",
    cut="u4",
    set="i4",
    place="i2",  # of its feature's zone in `Scratch.places`, or LEAF
    lever="i2",  # or FIXED
    missing_right="?",
)
TREE = record(
    root="u4",
    width="u4",  # how many levers it reads
    model="u2",
    is_scored="?",  # or else it stands for a table, by which plans are scored
    # The rest is set for each person.
    is_exact="?",  # or else its bands ran out, and its leaves overlap
    first_axis="u4",
    axis_count="u4",
    first_leaf="u4",
    last_leaf="u4",
)
AXIS = record(
    bands="i8",  # plus a zone, the place of that zone's band in `band_of`
    live="i8",  # the set of bands that have an option in the node
    first_message="u4",
    lever="u2",
    band_count="u1",
    first_band="u1",  # that of the node's cheapest option
    picked="u1",  # that of the option which is being scored
    is_open="?",  # the node's leaves tell some of its live bands apart
)
"""One lever in one tree. Its bands are the sets of options that the tree can't tell apart."""
BOX = record(value="f8", rest="f8", masks="u4", tree="u4", fork="u4")
"""A leaf. For each axis of its tree, `Trees.masks` has the set of bands that it holds."""
OPEN_TREE = record(tree="u4", start="u4", stop="u4", open_axes="u4")
"""One with two open axes or more, and where its leaves are in `Trees.live`."""
REACH = record(lowest="u4", highest="u4", axis="i4")
"""A lever's zones among the person's options, and its axis in the tree being planted."""
TOPS = record(axes="u4", boxes="u4", masks="u4", bands="i8", messages="u4", open_trees="u4")


class Trees(NamedTuple):
    forks: np.ndarray
    sets: np.ndarray
    trees: np.ndarray
    tops: np.ndarray  # one TOPS
    reaches: np.ndarray
    axes: np.ndarray
    band_of: np.ndarray
    boxes: np.ndarray
    masks: np.ndarray
    live: np.ndarray  # a stack: each node's leaves, tree after tree
    open_trees: np.ndarray
    messages: np.ndarray  # a stack: by node, axis and band
    by_band: np.ndarray  # two numbers by (axis of one tree, band), to work in
    by_option: np.ndarray
    pending: np.ndarray


def triples(variables: Variables) -> list[int]:
    """The tables that join three levers or more."""
    scored, terms = set(variables.scored), variables.model.terms
    return [at for at, term in enumerate(terms) if len(scored.intersection(term.features)) > 2]


def triples_size(variables: Variables) -> int:
    model = variables.model
    shapes = (
        [model.zones[f][-1] + 1 for f in model.terms[at].features] for at in triples(variables)
    )
    return sum(math.prod(map(int, shape)) for shape in shapes)


def make_trees(variables: Variables, tables: Tables, option_count: int) -> Trees | None:
    """None where there are none. numba then compiles the search without them."""
    if not (found := list(_forests(variables, tables))):
        return None
    forks, sets, trees = _joined(variables, found)
    is_lever, owners = (
        forks["lever"] != FIXED,
        np.searchsorted(trees["root"], np.arange(len(forks)), "right") - 1,
    )
    owner, lever = np.divmod(np.unique(owners[is_lever] * 2**16 + forks["lever"][is_lever]), 2**16)
    trees["width"] = np.bincount(owner, minlength=len(trees))
    leaves = np.bincount(owners[forks["place"] == LEAF], minlength=len(trees))
    cells = tables.levers["cell_count"][lever].astype(np.int64)
    return Trees(
        forks,
        sets,
        trees,
        np.zeros(1, TOPS),
        np.zeros(len(tables.levers), REACH),
        np.zeros(len(lever), AXIS),
        np.zeros(cells.sum(), np.uint8),
        np.zeros(leaves.sum(), BOX),
        np.zeros(leaves @ trees["width"], np.int64),
        np.zeros(STACK_COPIES * leaves.sum() + 65536, np.uint32),
        np.zeros(len(trees), OPEN_TREE),
        np.zeros(STACK_COPIES * np.minimum(cells, 4).sum() + np.minimum(cells, MOST_BANDS).sum()),
        np.zeros((2, trees["width"].max(), MOST_BANDS + 1)),
        np.zeros(option_count),
        np.zeros(leaves.max() + 1, np.uint32),
    )


def _forests(variables: Variables, tables: Tables) -> Iterator[tuple[Forest, int, bool]]:
    """Each with its model, and whether it is that model's own."""
    for at, model in enumerate(variables.models):
        yield from ((forest, at, True) for forest in model.forests)
    for at in triples(variables):
        yield _as_tree(variables, tables, tables.terms[at]), tables.terms[at]["model"], False


def _as_tree(variables: Variables, tables: Tables, term: np.record) -> Forest:
    """Halves the table along one axis after another, level by level."""
    axes = tables.axes[term["first_axis"] : term["last_axis"]]
    columns = axes["place"].astype(int) - len(tables.first_cells)
    low = np.zeros((1, len(axes)), int)
    high, levels, count = low + [variables.model.zones[at][-1] for at in columns], [], 1
    while len(low):
        nodes, splits = np.zeros(len(low), NODE), np.flatnonzero((low < high).any(axis=1))
        nodes["feature"], nodes["set"] = LEAF, NO_SET
        nodes["value"] = tables.numbers[term["start"] + low @ axes["stride"]]
        axis, lefts = (low < high)[splits].argmax(axis=1), 2 * np.arange(len(splits))
        cuts = (low[splits, axis] + high[splits, axis] + 1) // 2
        nodes["feature"][splits], nodes["cut"][splits] = columns[axis], cuts
        nodes["left"][splits] = count + lefts
        low, high = low[splits].repeat(2, axis=0), high[splits].repeat(2, axis=0)
        high[lefts, axis], low[lefts + 1, axis] = cuts - 1, cuts
        levels.append(nodes)
        count += len(low)
    return Forest(np.concatenate(levels), np.zeros(1, np.int32), np.zeros(0, bool))


def _joined(
    variables: Variables, found: list[tuple[Forest, int, bool]]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    features = len(variables.model.features)
    lever_of = np.full(features + 1, FIXED)  # the last is a leaf's
    for lever, column in enumerate(variables.scored):
        lever_of[column] = lever if column >= 0 else FIXED
    forks = np.zeros(sum(len(forest.nodes) for forest, *_ in found), FORK)
    trees, start, sets_start = [], 0, 0
    for forest, model, is_scored in found:
        nodes, mine = forest.nodes, forks[start : start + len(forest.nodes)]
        for name in ("value", "cut", "missing_right"):
            mine[name] = nodes[name]
        mine["left"], mine["lever"] = nodes["left"] + start, lever_of[nodes["feature"]]
        mine["set"] = np.where(nodes["set"] == NO_SET, NO_SET, nodes["set"] + sets_start)
        mine["place"] = np.where(nodes["feature"] == LEAF, LEAF, nodes["feature"] + features)
        trees += [(start + root, 0, model, is_scored, 0, 0, 0, 0, 0) for root in forest.roots]
        start, sets_start = start + len(nodes), sets_start + len(forest.sets)
    return forks, np.concatenate([forest.sets for forest, *_ in found]), np.array(trees, TREE)
