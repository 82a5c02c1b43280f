"""The memory of the search, allocated once and used for one person after another."""

from typing import NamedTuple

import numpy as np

from recourse_engine.solve.compiler import LANES
from recourse_engine.solve.links import Links
from recourse_engine.solve.tables import Tables, record
from recourse_engine.solve.trees import GROVE

OPTION = record(
    cost="f8",
    gain="f8",  # its main score, plus the joint terms folded into it
    gain_bound="f8",  # an upper bound on all that it adds to the score, towards the window
    toll="f8",  # see `proof/tolls.py`
    message="i8",  # the sum of the open trees', in their units
    cell="u2",
    zone="u2",
    slot="u2",  # its zone's place in the lever's list of live zones; for a driver, its block
    witness="u2",  # the cell of its overshoot whose gain and zone it has
    moves="?",
)

STRETCH = record(cost="f8", gain="f8")
"""What going from a block's nearest step to its farthest adds, along a slope."""

SPAN = record(
    start="u4",
    stop="u4",
    folded="?",  # its pairs have been added to its partners' gains
)
"""One lever's live options in one node."""

NODE = record(
    constant="f8",
    price="f8",  # of a unit of cost, in units of score
    move_price="f8",  # of one of the changes that the cap allows
    slack="f8",
    lower_bound="f8",
    top="u4",  # where its options end
    blocks_top="u4",
    grove=GROVE,
    model="u2",  # the one whose scores the gains are
)

ZONE = record(
    extra_cost="f8",  # of its cheapest option, over the lever's cheapest
    running="f8",  # a sum or a maximum that is being built up
    # These are in the pairs' units.
    belief="i8",  # the best priced gain among its options, less the lever's best
    bonus="i8",  # the sum of its messages
    given="i4",  # see `messages._level`
    synergy="i4",  # the most that it can gain by moving together with one rival
    second_synergy="i4",
    zone="u4",
)

LEVER_STATE = record(
    best="f8",  # the highest priced gain bound that the relaxation grants it
    advantage="f8",  # of its best move over staying put
    move_price="f8",
    doubt="f8",  # how wrong the relaxation is about it
    first_cell="u4",  # in `Scratch.lines`, which is filled from `low_cell` up to `high_cell`
    low_cell="i4",
    high_cell="i4",
    first_zone="u4",
    zone_count="u4",
    low_zone="u4",  # the lowest and the highest that are live
    high_zone="u4",
    partners="u4",
    present_cell="u2",
    best_cell="u2",
    kind="u1",
    is_tolled="?",
    stretches="?",  # its blocks do
    is_in_open_tree="?",
    undecided="?",  # it may still move or stay
    wins_move="?",  # the relaxation gives it one of the changes that the cap allows
)

STATE = record(
    intercept="f8",
    low="f8",  # the widest window that any plan of the node could be held to
    high="f8",
    edge="f8",  # of an average, towards approval. `low` and `high` are then one member's
    lift="f8",  # how far past its edge the hints aim
    best_cost="f8",
    cutoff="f8",
    least_cost="f8",  # of the node's cheapest options together
    cheapest_score="f8",
    sloped="f8",  # the slopes' part of the score of TRIAL
    side="f8",
    need="f8",  # what the gain bounds must add up to
    rebate="f8",  # what the tolls add to the cutoff
    slack="f8",
    open_pairs="u4",
    free_moves="i4",
    capped="?",  # more levers are undecided than may move
    depth="i4",  # of the deepest open node; below 0 when none is open
    person="i8",
    nodes="i8",
    work="i8",
    stopped="?",  # a step ran out of nodes or memory, so the node can't be closed
    is_listing="?",  # the root's options are being listed
    has_unlisted="?",  # some were dearer than the cutoff
    asks_nothing="?",  # the other members of an average could win approval alone
    fresh="?",  # the root has not been examined yet
)

SPLIT = record(
    cost="f8",  # the greatest in the cheap half
    lever="i4",
    by_cost="?",  # for a follower, by cell. Or else the cheap half is the first option alone
    cheap_first="?",  # which half to search first
)

# Rows of `Scratch.picks`. Each holds one option for each lever.
RELAXED, CHEAP, DEAR, TRIAL, RANKING = range(5)

MOST_UNITS = 2**27
"""Of a belief or a message, so that no lane overflows."""
STACK_COPIES = 48
MOST_DEPTH = 512


class Scratch(NamedTuple):
    state: np.ndarray  # one STATE
    split: np.ndarray  # one SPLIT
    levers: np.ndarray
    options: np.ndarray  # a stack, each node's above its parent's
    spans: np.ndarray  # by (depth, lever)
    nodes: np.ndarray  # by depth
    zones: np.ndarray
    slots: np.ndarray
    open_pairs: np.ndarray
    messages: np.ndarray
    lanes: np.ndarray  # two rows by zone, for the pair in hand
    picks: np.ndarray
    term_starts: np.ndarray  # each term's table, with the person's fixed features filled in
    places: np.ndarray  # each feature's cell, then each feature's zone
    stretches: np.ndarray  # by block
    lines: np.ndarray  # by lever and cell, the score along it from some point
    ceilings: np.ndarray  # by (depth, member of an average), the most that it can score


def make_scratch(tables: Tables, links: Links) -> Scratch:
    levers = len(tables.levers)
    cells = int(tables.levers["cell_count"].sum())
    depth = MOST_DEPTH + 4 * levers
    messages = tables.pairs["second_messages"] + tables.pairs["width"]
    known, counts = np.zeros(levers, LEVER_STATE), tables.levers["cell_count"] + 2
    known["first_cell"] = np.cumsum(counts) - counts
    return Scratch(
        np.zeros(1, STATE),
        np.zeros(1, SPLIT),
        known,
        np.zeros(STACK_COPIES * (cells + levers * links.reached.shape[1]) + 65536, OPTION),
        np.zeros((depth, levers), SPAN),
        np.zeros(depth, NODE),
        np.zeros(cells, ZONE),
        np.zeros(cells, np.uint16),
        np.zeros(len(tables.pairs), np.uint32),
        np.zeros(messages.max(initial=0), np.int32),
        np.zeros((2, tables.pairs["width"].max(initial=0) + LANES), np.int32),
        np.zeros((RANKING + 1, levers), np.uint32),
        np.zeros(len(tables.terms), np.uint64),
        np.zeros(2 * len(tables.first_cells), np.uint32),
        np.zeros(len(links.blocks) * bool(len(links.slopes)), STRETCH),
        np.zeros(cells + 2 * levers),
        np.zeros((depth, len(links.models))),
    )
