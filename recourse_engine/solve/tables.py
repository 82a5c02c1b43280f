"""A model and a policy as the flat arrays that both solvers read. They hold no person."""

import math
from typing import NamedTuple

import numpy as np

from recourse_engine.model.feature import MISSING_CELL
from recourse_engine.model.model import Model
from recourse_engine.model.table import Term
from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import Rule
from recourse_engine.solve.compiler import LANES
from recourse_engine.solve.fine_steps import score_size
from recourse_engine.solve.landings import DOWN, UP, landing_values
from recourse_engine.solve.variables import PLAIN, Variables

LARGE_MODEL = 10_000
"""Nodes of trees."""
UNIT_BITS = 22
WORK_A_NODE = 5_000
"""The kernels count work in steps of a few nanoseconds. So many count as a node of the limit."""


def record(**fields: str | np.dtype) -> np.dtype:
    """Its fields are attributes in plain Python too, as they are in compiled code."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)))


LEVER = record(
    column="u4",  # the feature's place in the model
    first_cell="u4",
    cell_count="u4",
    first_zone="u4",
    first_fold="u4",
    last_fold="u4",
    level_costs="i8",  # for levels, where its costs by (old, new) start in `numbers`
    flat_cost="f8",
    rate="f8",
    is_number="?",
    kind="u1",
)
"""One for each of the `Variables`. Without linked rules, all are plain levers."""

CELL = record(main="f8", zone="u4", main_bin="u4")

LANDING = record(
    value="f8",  # where a move from this side lands in the cell
    position="f8",
    main="f8",  # as in CELL, so that a sweep reads one record at each step
    zone="u2",
    next_allowed="u2",  # the next cell that has a landing, or else the missing cell, which has none
    next_useful="u2",  # the same, past the cells that this one dominates
)

TERM = record(
    start="i8",  # where its table starts in `numbers`
    first_axis="u4",
    first_lever_axis="u4",  # the axes of fixed features come first
    last_axis="u4",
    model="u2",  # 0 for the lender's model, and then each other model
    by_cell="?",  # or else its table is by zones
)
AXIS = record(place="u4", stride="u4")
"""`place` is a feature's column for a table by cells, or that plus the feature count by zones."""

PAIR = record(
    term="u4",
    first="u4",
    second="u4",
    width="u4",
    first_messages="u4",
    second_messages="u4",
    model="u4",
)
"""A term that joins two levers. Its score is at `first's zone * width + second's zone`."""


class Tables(NamedTuple):
    levers: np.ndarray
    first_cells: np.ndarray  # for each feature of the model, where its cells start
    cells: np.ndarray
    landings: np.ndarray  # by (UP or DOWN, cell)
    terms: np.ndarray
    axes: np.ndarray
    folds: np.ndarray  # by lever, the terms in which it is the only one, but for `CELL.main`
    pairs: np.ndarray
    numbers: np.ndarray
    units: np.ndarray
    """The pairs' numbers times the side, in whole units and rounded up: for side 1, then for -1."""
    unit: float


class Goal(NamedTuple):
    low: float
    high: float
    side: float
    """1 if a higher score never hurts, -1 if a lower one never does, and 0 for a target."""
    max_changes: int
    needs_full_decision: bool
    drops_equals: bool
    """Whether a dearer option is needless where it scores as a cheaper one does."""
    takes_any_plan: bool
    """The question is only whether a plan exists."""
    bans_bins: bool
    node_limit: int
    score_span: float
    rounding: float
    """More than any sum of scores can be off by. Bounds are loosened by it."""
    first_cutoff: float
    """Under which a plan is first sought, where the dear options make most of the work."""
    clearance: float = 0.0
    """Under fine steps, a plan that wins by less than this is not worth finding."""


def make_goal(variables: Variables, node_limit: int) -> Goal:
    policy, models = variables.policy, variables.models
    window, span = variables.judge.decisions[0].window(policy.margin), score_size(variables.judge)
    span = max(span, *(model.score_span for model in models))
    side = 1.0 if window.high == np.inf else -1.0 if window.low == -np.inf else 0.0
    largest_start = max(abs(model.intercept) + model.largest_offset for model in models)
    return Goal(
        float(window.low),
        float(window.high),
        side,
        min(policy.max_changes or len(policy.rules), len(policy.rules)),
        variables.needs_full_decision,
        not variables.needs_every_cell,
        False,
        policy.alternatives == "bins",
        node_limit,
        span,
        (1e-13 if variables.judge.sloped else 1e-10) * span
        + 1e-15 * max(model.size[0] for model in models) * largest_start
        + max(map(_float32_rounding, models)),
        _first_cutoff(variables) if side else math.inf,
    )


def _first_cutoff(variables: Variables) -> float:
    model, policy = variables.model, variables.policy
    size = sum(len(forest.nodes) for forest in model.forests)
    weights = [rule.weight for rule in policy.rules if rule.kind == "number"]
    is_large = size > LARGE_MODEL and min(weights, default=0) > 0
    return (
        min(weights) * (0.05 if policy.measure == "percentile" else 0.3) if is_large else math.inf
    )


def _float32_rounding(model: Model) -> float:
    """Each addition can be off by half of the last bit of its sum."""
    start = abs(model.intercept) + model.largest_offset
    sums = (start + np.cumsum([0, *forest.largest_leaves]) for forest in model.forests)
    return 2.0**-24 * float(sum(map(np.sum, sums))) * (model.arithmetic == "float32")


def make_tables(variables: Variables, side: float) -> Tables:
    model, scored, first_models_terms = variables.model, variables.scored, variables.term_counts[0]
    first_cells = _starts([feature.cell_count for feature in model.features])
    cells = np.concatenate(
        [_cells(model, at, first_models_terms) for at in range(len(model.features))]
    )
    terms, axes, blocks = _terms(model, scored)
    terms["model"] = np.repeat(np.arange(len(variables.term_counts)), variables.term_counts)
    folds = [_folds(model, scored, column, first_models_terms) for column in scored]
    levers = _levers(model, variables.columns, first_cells, folds)
    levers["kind"], landings = variables.kinds, np.zeros((2, len(cells)), LANDING)
    for lever, rule in zip(levers, variables.policy.rules, strict=False):
        feature = model.features[lever["column"]]
        if not isinstance(rule, NumberRule):
            lever["level_costs"] = sum(map(len, blocks))
            is_unscored = model.unscored_cells(lever["column"])[1:-1]
            blocks.append(np.where(is_unscored, np.inf, rule.cost_table(feature)).ravel())
            continue
        lever["flat_cost"], lever["rate"], lever["is_number"] = rule.flat_cost, rule.rate, True
        if lever["kind"] == PLAIN:
            span = slice(lever["first_cell"], lever["first_cell"] + lever["cell_count"])
            landings[:, span] = _landings(model, rule, cells[span], side)
    if variables.needs_every_cell:
        landings["next_useful"] = landings["next_allowed"]
    numbers, pairs = np.concatenate([np.zeros(0), *blocks]), _pairs(model, scored, terms["model"])
    return Tables(
        levers,
        first_cells,
        cells,
        landings,
        terms,
        axes,
        np.array([term for of_lever in folds for term in of_lever], np.uint32),
        pairs,
        numbers,
        *_in_units([(terms["start"][at], blocks[at]) for at in pairs["term"]], len(numbers), side),
    )


def _in_units(
    blocks: list[tuple[int, np.ndarray]], size: int, side: float
) -> tuple[np.ndarray, float]:
    units = np.zeros((2, size + LANES), np.int32)
    largest = max((np.abs(block).max() for _, block in blocks), default=0.0)
    unit = 2.0 ** (math.frexp(largest)[1] - UNIT_BITS)  # so that dividing by it is exact
    for start, block in blocks:
        for sign in (side,) if side else (1, -1):
            units[int(sign < 0), start : start + len(block)] = np.ceil(block * (sign / unit))
    return units, unit


def landed_values(
    tables: Tables, lever: int, rule: Rule, old: np.ndarray, new: np.ndarray
) -> np.ndarray:
    """The values that moves from the cells `old` to the cells `new` land on."""
    if not isinstance(rule, NumberRule):
        return new - 1.0
    cells = tables.levers["first_cell"][lever] + new
    return tables.landings["value"][np.where(new > old, UP, DOWN), cells]


def _starts(sizes: list[int]) -> np.ndarray:
    return np.cumsum([0, *sizes], dtype=np.uint32)[:-1]


def _zone_count(model: Model, column: int) -> int:
    return int(model.zones[column][-1]) + 1


def _cells(model: Model, column: int, term_count: int) -> np.ndarray:
    cells = np.zeros(model.features[column].cell_count, CELL)
    cells["zone"], cells["main_bin"] = model.zones[column], model.main_bins(column, term_count)
    for term in model.terms[:term_count]:
        if term.features == (column,):
            cells["main"] += term.table[term.bins[0]]
    return cells


def _levers(
    model: Model, columns: list[int], first_cells: np.ndarray, folds: list[list[int]]
) -> np.ndarray:
    levers = np.zeros(len(columns), LEVER)
    levers["column"] = columns
    levers["first_cell"] = first_cells[columns]
    levers["cell_count"] = [model.features[column].cell_count for column in columns]
    levers["first_zone"] = _starts([_zone_count(model, column) for column in columns])
    levers["first_fold"] = _starts([len(of_lever) for of_lever in folds])
    levers["last_fold"] = levers["first_fold"] + [len(of_lever) for of_lever in folds]
    return levers


def _lever_columns(term: Term, columns: list[int]) -> list[int]:
    return [column for column in term.features if column in columns]


def _folds(model: Model, columns: list[int], column: int, first_models_terms: int) -> list[int]:
    return [
        at
        for at, term in enumerate(model.terms)
        if column in term.features
        and (len(term.features) > 1 or at >= first_models_terms)
        and _lever_columns(term, columns) == [column]
    ]


def _pairs(model: Model, columns: list[int], models: np.ndarray) -> np.ndarray:
    pairs, messages = [], 0
    for at, term in enumerate(model.terms):
        if len(joined := _lever_columns(term, columns)) == 2:
            height, width = (_zone_count(model, column) for column in joined)
            pairs.append(
                (at, *map(columns.index, joined), width, messages, messages + height, models[at])
            )
            messages += height + width
    return np.array(pairs, PAIR)


def _terms(model: Model, columns: list[int]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each term's table by cells (main terms) or zones, with the levers' axes last."""
    first_cell_of_zone = [np.flatnonzero(np.diff(zones, prepend=-1)) for zones in model.zones]
    axes: list[tuple[int, int]] = []
    terms, blocks, start = [], [], 0
    for term in model.terms:
        order = np.argsort([column in columns for column in term.features], kind="stable")
        if len(order) == 1:
            table, offset = term.table[term.bins[0]], 0
        else:
            bins = [term.bins[at][first_cell_of_zone[term.features[at]]] for at in order]
            table, offset = term.table.transpose(order)[np.ix_(*bins)], len(model.features)
        last = len(axes) + len(order)
        terms.append(
            (start, len(axes), last - len(_lever_columns(term, columns)), last, 0, offset == 0)
        )
        for axis, at in enumerate(order):
            axes.append((offset + term.features[at], math.prod(table.shape[axis + 1 :])))
        blocks.append(table.ravel())
        start += table.size
    return np.array(terms, TERM), np.array(axes, AXIS), blocks


def _landings(model: Model, rule: NumberRule, cells: np.ndarray, side: float) -> np.ndarray:
    landings = np.zeros((2, len(cells)), LANDING)
    landings["value"] = landing_values(model, rule)
    landings["position"] = rule.position(landings["value"])
    landings["main"], landings["zone"] = cells["main"], cells["zone"]
    for way, order in ((UP, np.arange(len(cells))), (DOWN, np.arange(len(cells))[::-1])):
        allowed = ~np.isnan(landings["value"][way, order])
        following = _next_allowed(allowed)
        useful = _next_useful(following, cells["zone"][order], cells["main"][order], side)
        cell_at = np.append(order, MISSING_CELL)
        landings["next_allowed"][way, order] = cell_at[following]
        landings["next_useful"][way, order] = cell_at[useful]
    return landings


def _next_allowed(allowed: np.ndarray) -> np.ndarray:
    places = np.append(np.flatnonzero(allowed), len(allowed))
    return places[np.searchsorted(places, np.arange(len(allowed)), side="right")]


def _next_useful(
    following: np.ndarray, zones: np.ndarray, mains: np.ndarray, side: float
) -> np.ndarray:
    """Skips the cells that are farther away, in the same zone, and score no better.

    Joint terms can't tell such a cell from the nearer one, so a plan that uses it still works,
    at no more cost, with the nearer one. Under a target, only an equal score is "no better".
    """
    past_the_end = zones.max() + 1  # a zone of its own, which stops every skip
    zones, mains = np.append(zones, past_the_end), np.append(mains, 0.0)
    useful, places = np.append(following, len(following)), np.arange(len(following))
    while len(places):
        ahead = useful[places]
        gain = mains[ahead] - mains[places]
        places = places[(zones[ahead] == zones[places]) & (gain * side <= 0 if side else gain == 0)]
        useful[places] = useful[useful[places]]
    return useful[:-1]
