"""Holds the formulas against a sample of the data, and notes what plans will be checked against."""

from collections.abc import Iterator, Sequence

import numpy as np

from recourse_engine.analysis.plans import patterns
from recourse_engine.analysis.plans.principal_reasons import just_approved
from recourse_engine.notices import FEWEST_ROWS, Code, Notice
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.policy.reference import rounding_of
from recourse_engine.population.survey import Survey
from recourse_engine.words import joined, percent

MOSTLY = 0.5


def formula_notices(judge: Judge, people: np.ndarray, survey: Survey) -> Iterator[Notice]:
    links, formulas = judge.links, judge.formulas
    results = formulas.program.evaluate(list(formulas.as_written.values()), people, people)
    values = dict(zip(formulas.as_written, results, strict=True))
    rows = "the rows" if survey.is_whole else f"a sample of {len(people):,} rows"
    for name in links.derived:
        held, worked_out = people[:, judge.model.index[name]], values[f"derived.{name}"]
        differs = _differs(held, worked_out, judge.model.feature(name).levels is None)
        if (differs := differs & ~links.type_of(name).is_code(held)).any():
            yield (
                Notice(
                    Code.formula_disagrees,
                    f"derived.{name} disagrees with the data in {percent(differs.mean())} of "
                    f"{rows}. There, any plan that touches the formula makes the column jump to "
                    "its value.",
                    f"Check its unit, or write it as a change, as in old.{name} * old.x / x.",
                )
                .in_rows(survey.rows[differs])
                .grave_if(differs.mean() > MOSTLY and differs.sum() >= FEWEST_ROWS)
            )
    shares = {name: np.mean(values[f'constraints."{name}"'] == 0) for name in links.constraints}
    if broken := [f"“{name}” ({percent(share)})" for name, share in shares.items() if share]:
        yield Notice(
            Code.broken_already,
            f"Some of {rows} break a constraint already: {joined(broken)}. A plan of theirs must "
            "mend it or leave its columns alone.",
        )
    for name, group in links.one_hot.items():
        if share := np.mean(people[:, judge.model.index[name]] == len(group)):
            sentence = (
                f"features.{name}: in {percent(share)} of {rows}, its columns name no one level."
            )
            yield Notice(Code.broken_already, sentence)


def _differs(held: np.ndarray, worked_out: np.ndarray, is_number: bool) -> np.ndarray:
    """By more than the column's own rounding."""
    rounding = rounding_of(np.sort(held[np.isfinite(held)])) * is_number
    return ~np.isclose(worked_out, held, rtol=1e-6, atol=rounding + 1e-12, equal_nan=True)


def make_profile(
    judge: Judge, policy: Policy, people: np.ndarray, surveys: Sequence[Survey]
) -> patterns.Profile:
    model, moving = judge.model, [*policy.features, *judge.moved_by(policy.features)]
    columns = {}
    for name in surveys[0].columns:
        values = model.feature(name).numbers(people[:, model.index[name]])
        columns[name] = np.where(judge.links.type_of(name).is_amount(values), values, np.nan)
    numeric = {name: x for name, x in columns.items() if model.feature(name).levels is None}
    ends = {
        name: [x for s in surveys for x in s.ranges.get(name, ()) if np.isfinite(x)]
        for name in moving
    }
    groups = tuple(group for group in patterns.one_hots(columns) if set(group) & set(moving))
    return patterns.Profile(
        {name: (min(found), max(found)) for name, found in ends.items() if found},
        tuple(patterns.orderings(numeric, moving)),
        groups,
        tuple(group for group in groups if patterns.is_exhaustive(columns, group)),
        {
            name: patterns.trend(model, people, name, numeric[name], judge)
            for name in policy.features
            if name in numeric
            and name in model.inputs
            # A move that lowers the score can still win, by passing a knock-out.
            and judge.movable([name]).isdisjoint(judge.decision_columns)
        },
        model.baseline(people),
        just_approved(judge, people),
        patterns.blank_record(model, people),
    )


def blank_records(judge: Judge, people: np.ndarray, profile: patterns.Profile) -> Iterator[Notice]:
    if profile.blank_record:
        yield Notice(
            Code.blank_records,
            f"{percent(profile.is_blank(judge.model, people).mean())} of the rows have the very "
            "same value in every input, as records with no credit file do.",
            "If they don't belong, leave them out with population.where.",
        )
