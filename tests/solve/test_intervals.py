"""The range that the search gives a formula holds each value that NumPy gives it."""

import itertools

import numpy as np

from recourse_engine.model.decision import Decision
from recourse_engine.model.feature import Feature
from recourse_engine.model.model import Model
from recourse_engine.model.table import Term
from recourse_engine.policy.grid import Grid
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.links import Links
from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import Policy
from recourse_engine.solve.compiler.jit import entry
from recourse_engine.solve.links import make_links
from recourse_engine.solve.search.accept.intervals import load_person, run, set_range
from recourse_engine.solve.variables import Variables

NUMBERS = [
    *(f"({{}} {sign} {{}})" for sign in "+-*/"),
    *(f"{name}({{}})" for name in "abs floor ceil round sqrt exp ln log10 log2 sign".split()),
    *(f"{name}({{}}, {{}})" for name in "pow least greatest coalesce nullif".split()),
    "pow({}, 2)",
    "pow({}, 3)",
    "if({} < {} OR {} IS NULL, {}, {})",
    "CASE WHEN {} = {} AND NOT {} <= {} THEN {} END",
]
VALUES = [-2.5, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, 3.0, 800.0]


@entry
def work_out(links, person, ends):
    load_person(links, person)
    for at in range(2):
        set_range(links.registers[links.variables[at].register], ends[at, 0], ends[at, 1])
    run(links, links.head[0].moving)


def random_formula(rng, depth):
    if depth == 0:
        return rng.choice(["a", "b", "a", "b", "c", "0", "0.5", "old.a"])
    shape = rng.choice(NUMBERS)
    return shape.format(
        *(random_formula(rng, rng.integers(depth)) for _ in range(shape.count("{}")))
    )


def test_ranges_hold_every_value_and_are_exact_on_points():
    rng, features = np.random.default_rng(0), tuple(Feature(name, np.zeros(0)) for name in "abcd")
    model = Model(features, (Term((3,), np.zeros(3), (np.arange(2),)),), 0.0, "logit", (0, 1))
    policy, bounded = Policy(tuple(NumberRule(name, Grid(0.5)) for name in "ab")), 0
    for _ in range(400):
        text = f"{random_formula(rng, 3)} + 0 * (a + b)"
        judge = Judge(model, Decision("logit"), Links({"d": text}))
        links, register = (
            make_links(Variables(judge, policy)),
            judge.formulas.as_written["derived.d"],
        )
        old = np.array([1.0, 2.0, rng.choice([np.nan, -1, 0, 4]), 0.0])
        for places in np.sort(rng.integers(len(VALUES), size=(12, 2, 2))):
            new = np.array(
                [[*x, *old[2:]] for x in itertools.product(*(VALUES[a : b + 1] for a, b in places))]
            )
            (values,) = judge.formulas.program.evaluate(
                [register], np.tile(old, (len(new), 1)), new
            )
            work_out(links, np.append(0.0, old), np.take(VALUES, places))
            (low, high, null), known = links.registers[register].tolist(), values[~np.isnan(values)]
            assert ((low <= known) & (known <= high)).all() and (
                null or len(known) == len(values)
            ), text
            bounded += 0 < high - low < np.inf
            work_out(links, np.append(0.0, old), np.repeat(new[0, :2], 2).reshape(2, 2))
            point = (
                (np.inf, -np.inf, True) if np.isnan(values[0]) else (values[0], values[0], False)
            )
            assert links.registers[register].tolist() == point, text
    assert bounded > 1000
