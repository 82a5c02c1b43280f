"""Trees as flat arrays, with the memory in which the search holds a node's leaves.

A table that joins three levers or more is bounded as a tree too. A split tests a feature's zone,
which for a feature of a model's own trees is its cell.

In a node, a variable's live zones are numbered by rising **position**. An open tree has an **axis**
for each variable that it still reads. An axis is a list of **bands**: runs of zones that the tree
can't tell apart, each with a mask of the leaves that hold it. Leaves come in blocks of `LANES`.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recourse_engine.model.forest import LEAF, NO_SET, NODE, Forest
from recourse_engine.solve.compiler import LANES
from recourse_engine.solve.tables import Tables, record
from recourse_engine.solve.variables import Variables

FIXED = -1
MOST_LEAVES = 1024
"""A tree with more in reach counts as its best leaf, until the node has been split."""
STACK_COPIES, MOST_DEPTH, MOST_MASKS = 40, 128, 2**24
UNIT_BITS, FINE_BITS = 15, 24
"""Bounds count in units, of which the largest leaf has 2**15. Folded gains have finer ones."""
NO_SLACK_KNOWN, WORD = 2**29, 32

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
    entrance="u4",  # the first split that parts the overshoot being judged
    model="u2",
    is_scored="?",  # or else it stands for a table, by which plans are scored
)
OPEN_TREE = record(first_block="u4", blocks="u2", axes="u2")
AXIS = record(variable="u2", bands="u2")
BAND = record(low="u2", high="u2", message="i4")
PLACES = record(trees="i4", axes="i4", bands="i4", masks="i4", blocks="i4")
"""In each of the five stacks."""
GROVE = record(
    start=PLACES,
    stop=PLACES,
    own=PLACES,  # where the node's own may go. Until its first pass, it has its parent's
    side="f8",  # for which the messages hold, or 0
    rough_low="f8",  # the sums of the trees that were too large to plant
    rough_high="f8",
    is_planted="?",
    is_rough="?",
)
"""A node's open trees."""
VARIABLE = record(
    ranks="i4",  # where its zones start in `Trees.ranks`
    lowest="i4",  # all its zones since the root are from here, up to `beyond`
    beyond="i4",
    first="i4",  # and its positions from here, up to `last`
    last="i4",
    picked="i4",  # the zone that is being scored
    middle="i4",  # the position at which a split would part its doubt evenly, or -1
    # The rest is about the path that is being walked.
    low="i4",
    high="i4",
    cost="i4",
    stay="i4",
    parts="i4",
    counts_as_move="?",
)
POSITION = record(
    belief="i8",
    message="i8",  # during a pass, these three are differences from the position before
    folded="i8",
    stake="i8",  # how far the trees' messages jump at it, in all
    holes="i4",
    kind="i4",  # shared by the positions that no open tree tells apart
    is_edge="?",
)
KIND = record(last="f8", to_beat="f8")
PART = record(
    fork="i4",
    variable="i4",
    low="i4",  # these three are positions
    middle="i4",
    high="i4",
    start="i4",  # and these three are leaves
    first_right="i4",
    stop="i4",
    parent="i4",
)
"""A split whose two sides are both in reach."""
HELD_AXIS = record(variable="i4", start="i4", stop="i4", is_open="?")
HELD_BAND = record(start="i4", stop="i4", message="i4", belief="i4")
HEAD = record(
    unit="f8",
    fine_unit="f8",
    most="i8",  # units in a belief or a message, so that no tree's sums overflow
    most_bands="i8",  # of one tree
    # The rest changes during the search.
    constant="i8",
    slack="i8",
    side="i8",
    room="i8",  # these two are what the path leaves of the cutoff and the cap
    moves="i8",
    read=PLACES,
    written=PLACES,
    is_warm="?",  # the messages held before this pass
)


class Trees(NamedTuple):
    forks: np.ndarray
    sets: np.ndarray
    trees: np.ndarray
    head: np.ndarray  # one HEAD
    # The stacks, each node's part above its parent's.
    open_trees: np.ndarray
    axes: np.ndarray
    bands: np.ndarray
    masks: np.ndarray  # by (band, block)
    values: np.ndarray  # by (block, lane), in units and rounded up
    fine: np.ndarray
    # The deepest node's positions.
    variables: np.ndarray
    ranks: np.ndarray  # by zone, the first position from it on
    marks: np.ndarray  # a bit for each zone, all 0 between calls
    zones: np.ndarray
    positions: np.ndarray
    kinds: np.ndarray
    sums: np.ndarray
    table: np.ndarray  # by (level, position)
    # The tree in hand.
    parts: np.ndarray
    leaves: np.ndarray
    held_axes: np.ndarray
    held: np.ndarray
    held_masks: np.ndarray
    common: np.ndarray  # by (axis, block), the leaves that hold all its bands
    alive: np.ndarray
    lanes: np.ndarray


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


def make_trees(variables: Variables, tables: Tables) -> Trees:
    """Most of the memory is never touched."""
    forks, sets, trees = _joined(variables, list(_forests(variables, tables)))
    owners = np.searchsorted(trees["root"], np.arange(len(forks)), "right") - 1
    leaves = np.bincount(owners[forks["place"] == LEAF], minlength=len(trees))
    cells, levers = tables.levers["cell_count"].astype(int) + 2 + LANES, len(tables.levers)
    positions, width = int(cells.sum()), min(levers, leaves.max(initial=1))
    blocks = (np.minimum(leaves, MOST_LEAVES) - 1) // LANES + 1
    head, most_blocks = np.zeros(1, HEAD), blocks.max(initial=1)
    head["unit"] = largest_leaf(forks) / 2**UNIT_BITS
    head["fine_unit"], head["most"] = head["unit"] / 2**FINE_BITS, 2**27 // (width + 1) // 2
    head["most_bands"] = positions
    masks = (
        int(min(STACK_COPIES * (2 * leaves + width) @ blocks, MOST_MASKS))
        + 2 * positions * most_blocks
    )
    known = np.zeros(levers, VARIABLE)
    known["ranks"] = np.cumsum(cells) - cells
    return Trees(
        forks,
        sets,
        trees,
        head,
        np.zeros(MOST_DEPTH * len(trees), OPEN_TREE),
        np.zeros(masks, AXIS),
        np.zeros(masks, BAND),
        np.zeros(masks, np.uint16),
        np.zeros((STACK_COPIES * blocks.sum(), LANES), np.int32),
        np.zeros((STACK_COPIES * blocks.sum(), LANES), np.int64),
        known,
        np.zeros(positions, np.int32),
        np.zeros(cells.max(initial=0) // WORD + 1, np.int64),
        np.zeros(positions, np.int32),
        np.zeros(positions, POSITION),
        np.zeros(positions, KIND),
        np.zeros(positions, np.int64),
        np.zeros((int(cells.max(initial=1)).bit_length(), positions), np.int32),
        np.zeros(MOST_LEAVES + leaves.max(initial=0), PART),
        np.zeros(MOST_LEAVES + 1),
        np.zeros(width, HELD_AXIS),
        np.zeros(positions, HELD_BAND),
        np.zeros(positions * most_blocks, np.uint16),
        np.zeros(width * most_blocks, np.uint16),
        np.zeros(2 * most_blocks, np.uint16),
        np.zeros(((width + 2) * most_blocks, LANES), np.int32),
    )


def largest_leaf(forks: np.ndarray) -> float:
    return float(np.abs(forks["value"][forks["place"] == LEAF]).max(initial=1e-100))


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
        trees += [(start + root, 0, model, is_scored) for root in forest.roots]
        start, sets_start = start + len(nodes), sets_start + len(forest.sets)
    return (
        forks,
        np.concatenate([np.zeros(0, bool), *(forest.sets for forest, *_ in found)]),
        np.array(trees, TREE),
    )
