"""Which score a node is bounded on, where a plan must win several.

A plan must be approved by each model, at each point of its overshoot. So a bound on any one of
those scores is valid, and the search takes one that is likely to fail: that of a model which
refuses the plan that was judged last, with each plain lever at the worst cell of its overshoot.
"""

import numpy as np

from recourse_engine.solve.batch import Batch
from recourse_engine.solve.compiler.jit import kernel, signed
from recourse_engine.solve.landings import DOWN, UP
from recourse_engine.solve.links import Links
from recourse_engine.solve.search.accept.holding import last_overshot
from recourse_engine.solve.search.proof.node import add_folded_terms, constant_terms
from recourse_engine.solve.search.scratch import Scratch
from recourse_engine.solve.search.tree_sums import add_lines
from recourse_engine.solve.tables import Goal, Tables
from recourse_engine.solve.trees import Trees
from recourse_engine.solve.variables import DRIVER, PLAIN


@kernel
def missed_model(links: Links, scratch: Scratch, skip: int) -> int:
    """The first from the node's own on, or with `skip` from the next. Or else the node's own."""
    model = signed(scratch.nodes[scratch.state[0].depth].model)
    for ahead in range(skip, len(links.models)):
        if links.models[(model + ahead) % len(links.models)].is_missed:
            return (model + ahead) % len(links.models)
    return model


@kernel
def restart_node(
    tables: Tables,
    goal: Goal,
    links: Links,
    batch: Batch,
    scratch: Scratch,
    trees: Trees,
    model: int,
) -> None:
    """Keeps its options, and gives them this model's gains with nothing folded in."""
    state = scratch.state[0]
    node = scratch.nodes[state.depth]
    node.model, offset = model, batch.values[state.person, 0] * links.models[model].takes_offset
    node.constant = offset + links.models[model].intercept + constant_terms(tables, scratch, model)
    node.grove.is_planted, state.side = False, 0.0  # so that the messages start afresh
    if len(links.models) > 1 and links.head[0].threshold < 0:
        state.low, state.high = links.models[model].low, links.models[model].high
    for span in scratch.spans[state.depth]:
        for option in scratch.options[span.start : span.stop]:
            option.witness = option.cell
    # The ceilings of an average's members must all be of one point.
    if links.head[0].overshoot > 0 and goal.side != 0 and not links.head[0].is_average:
        _take_witnesses(tables, goal, links, batch, scratch, trees)
    for at in range(len(scratch.levers)):
        lever, span = tables.levers[at], scratch.spans[state.depth, at]
        span.folded = False
        for index in range(span.start, span.stop if lever.kind != DRIVER else span.start):
            option = scratch.options[index]
            cell = tables.cells[lever.first_cell + option.witness]
            option.gain, option.zone = cell.main if model == 0 else 0.0, cell.zone
        add_folded_terms(tables, scratch, at)


@kernel
def _take_witnesses(
    tables: Tables, goal: Goal, links: Links, batch: Batch, scratch: Scratch, trees: Trees
) -> None:
    depth, levers = scratch.state[0].depth, batch.starts.shape[1]
    for at in range(len(scratch.levers)):
        lever, span = tables.levers[at], scratch.spans[depth, at]
        low = high = signed(links.places[lever.column, 0])
        for index in range(
            span.start, span.stop if lever.kind == PLAIN and lever.is_number else span.start
        ):
            option = scratch.options[index]
            if option.moves:
                option.witness = last_overshot(
                    tables, links, batch, scratch, at, signed(option.cell)
                )
            low, high = (
                min(low, signed(option.witness), signed(option.cell)),
                max(high, signed(option.witness), signed(option.cell)),
            )
        scratch.levers[at].low_cell, scratch.levers[at].high_cell = low, high + 1
        for cell in range(low, high + 2):
            scratch.lines[scratch.levers[at].first_cell + cell] = 0.0
    if len(trees.trees):
        for at in range(len(scratch.levers)):
            trees.variables[at].low, trees.variables[at].high = (
                scratch.levers[at].low_cell,
                scratch.levers[at].high_cell,
            )
        add_lines(scratch, trees, links.places)
    for at in range(levers):
        if tables.levers[at].kind == PLAIN and tables.levers[at].is_number:
            _finish_line(tables, links, scratch, at)
            for option in scratch.options[
                scratch.spans[depth, at].start : scratch.spans[depth, at].stop
            ]:
                option.witness = _worst_cell(tables, goal, scratch, at, option)


@kernel
def _finish_line(tables: Tables, links: Links, scratch: Scratch, at: int) -> None:
    """Adds up the trees' differences, and adds the tables that read this lever."""
    known, lever, features = scratch.levers[at], tables.levers[at], len(tables.first_cells)
    line = scratch.lines[known.first_cell :]
    for cell in range(known.low_cell + 1, known.high_cell):
        line[cell] += line[cell - 1]
    for index in range(len(tables.terms)):
        term, start, stride = tables.terms[index], signed(scratch.term_starts[index]), 0
        for axis in tables.axes[term.first_lever_axis : term.last_axis]:
            is_mine = axis.place % features == lever.column
            stride += signed(axis.stride) * is_mine
            start += signed(links.places[axis.place, 0]) * axis.stride * (not is_mine)
        if stride and term.model == scratch.nodes[scratch.state[0].depth].model:
            for cell in range(known.low_cell, known.high_cell):
                place = cell if term.by_cell else signed(tables.cells[lever.first_cell + cell].zone)
                line[cell] += tables.numbers[start + place * stride]


@kernel
def _worst_cell(tables: Tables, goal: Goal, scratch: Scratch, at: int, option: np.record) -> int:
    """Among those with an allowed value, from the option's own to its `witness`."""
    cell = worst = signed(option.cell)
    landings = tables.landings[
        UP if option.witness > cell else DOWN, tables.levers[at].first_cell :
    ]
    line = scratch.lines[scratch.levers[at].first_cell :]
    while cell != option.witness:
        cell = signed(landings[cell].next_allowed)
        worst = cell if goal.side * line[cell] < goal.side * line[worst] else worst
    return worst
