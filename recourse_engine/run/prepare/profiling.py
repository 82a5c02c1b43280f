"""Holds the formulas against a sample of the data, and notes what plans will be checked against."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from recourse_engine.analysis.plans import patterns
from recourse_engine.analysis.plans.principal_reasons import Baseline, baseline_of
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
    for name, differs in disagreements(judge, people):
        if differs.any():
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


def disagreements(judge: Judge, people: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each derived column, with the people whose value of it is not its formula's."""
    for name in judge.links.derived:
        register = judge.formulas.as_written[f"derived.{name}"]
        (worked_out,) = judge.formulas.program.evaluate([register], people, people)
        held = people[:, judge.model.index[name]]
        differs = _differs(held, worked_out, judge.model.feature(name).levels is None)
        yield name, differs & ~judge.links.type_of(name).is_code(held)


def _differs(held: np.ndarray, worked_out: np.ndarray, is_number: bool) -> np.ndarray:
    """By more than the column's own rounding."""
    rounding = rounding_of(np.sort(held[np.isfinite(held)])) * is_number
    return ~np.isclose(worked_out, held, rtol=1e-6, atol=rounding + 1e-12, equal_nan=True)


def make_profile(
    judge: Judge, policy: Policy, people: np.ndarray, surveys: Sequence[Survey], against: str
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
        _baseline(judge, people, surveys, against),
        patterns.blank_record(model, people),
    )


def _baseline(
    judge: Judge, people: np.ndarray, surveys: Sequence[Survey], against: str
) -> Baseline:
    """From the reference data, if it has what the score reads. Its knock-outs count if it can."""
    (data, reference), links = surveys, judge.links
    lacking = data.columns.keys() - reference.columns.keys()
    for each in (judge, replace(judge, links=replace(links, require=(), require_names=()))):
        if reference is not data and lacking.isdisjoint(_needed(each)):
            others = reference.people(judge.model)
            judge.formulas.fill_in(others)
            return baseline_of(each, others, against, "reference")
    return baseline_of(judge, people, against, "data")


def _needed(judge: Judge) -> set[str]:
    """The columns that deciding a person reads, through any that are worked out."""
    names, formulas = {*judge.model.inputs, *judge.decision_columns}, judge.formulas
    for helper in reversed(judge.links.helpers):
        reads = formulas.program.reads[formulas.as_written[f"derived.{helper}"]]
        names |= {judge.model.features[at].name for at in reads if helper in names}
    return names | {x for name in names for x in judge.links.one_hot.get(name, {}).values()}


def blank_records(judge: Judge, people: np.ndarray, profile: patterns.Profile) -> Iterator[Notice]:
    if profile.blank_record:
        yield Notice(
            Code.blank_records,
            f"{percent(profile.is_blank(judge.model, people).mean())} of the rows have the very "
            "same value in every input, as records with no credit file do.",
            "If they don't belong, leave them out with population.where.",
        )
