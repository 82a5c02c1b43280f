"""Holds the formulas against a sample of the data, and notes what plans will be checked against."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from recourse_engine.analysis import patterns
from recourse_engine.analysis.principal_reasons import just_approved
from recourse_engine.errors import InputError
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.policy.reference import precision_of
from recourse_engine.population.survey import Survey
from recourse_engine.population.values import Readable
from recourse_engine.report.words import joined, percent


def _people(judge: Judge, survey: Survey) -> np.ndarray:
    people = survey.people(judge.model)
    judge.formulas.fill_in(people)
    included = judge.includes(people) == 1
    return people[included] if included.any() else people


def formula_warnings(judge: Judge, survey: Survey, max_invalid: float) -> Iterator[str]:
    links, formulas, people = judge.links, judge.formulas, _people(judge, survey)
    results = formulas.program.evaluate(list(formulas.as_written.values()), people, people)
    values = dict(zip(formulas.as_written, results, strict=True))
    rows = "the rows" if survey.stride == 1 else f"a sample of {len(people):,} rows"
    for name in links.derived:
        held, worked_out = people[:, judge.model.index[name]], values[f"derived.{name}"]
        differs = _differs(held, worked_out, judge.model.feature(name).levels is None)
        if share := np.mean(differs & ~np.isin(held, links.codes.get(name, ()))):
            yield (
                f"derived.{name} disagrees with the data in {percent(share)} of {rows}. There, any "
                "plan that touches the formula makes the column jump to the formula's value."
            )
    shares = {name: np.mean(values[f'constraints."{name}"'] == 0) for name in links.constraints}
    if broken := [f"“{name}” ({percent(share)})" for name, share in shares.items() if share]:
        yield (
            f"Some of {rows} break a constraint already: {joined(broken)}. A plan of theirs must "
            "mend it or leave its columns alone."
        )
    for name, group in links.one_hot.items():
        if share := np.mean(people[:, judge.model.index[name]] == len(group)):
            yield f"features.{name}: in {percent(share)} of {rows}, its columns name no one level."
    if (share := np.mean(judge.lacks_threshold(people))) > max_invalid:
        raise InputError(f"{links.no_threshold} in {percent(share)} of {rows}.")


def _is_scored(judge: Judge, people: np.ndarray) -> np.ndarray:
    return ~np.any(
        [np.zeros(len(people), bool), *(who for _, who in judge.unscored(people))], axis=0
    )


def gap_warnings(judge: Judge, survey: Survey, max_invalid: float) -> Iterator[str]:
    people = _people(judge, survey)
    shares = {name: np.mean(who) for name, who in judge.unscored(people) if who.any()}
    if not shares:
        return
    text = (
        "The model has no score for some values of "
        f"{joined(f'{name!r} ({percent(share)})' for name, share in shares.items())}: they are "
        "missing, in no bin, or of a level that it refuses."
    )
    if np.mean(~_is_scored(judge, people)) > max_invalid:
        raise InputError(f"{text} That is more than population.max_invalid allows.")
    yield f"{text} Those rows are invalid."


def _differs(held: np.ndarray, worked_out: np.ndarray, is_number: bool) -> np.ndarray:
    """By more than the column's own rounding."""
    amounts = np.sort(held[np.isfinite(held)])
    step = max(precision_of(amounts, float32, False) for float32 in (False, True)) * is_number
    return ~np.isclose(worked_out, held, rtol=1e-6, atol=step / 2 + 1e-12, equal_nan=True)


def make_profile(
    judge: Judge, policy: Policy, surveys: Sequence[Survey], readable: Mapping[str, Readable]
) -> patterns.Profile:
    model, people = judge.model, _people(judge, surveys[0])
    moving = [*policy.features, *judge.moved_by(policy.features)]
    columns = {}
    for name in surveys[0].sample:
        values = model.feature(name).numbers(people[:, model.index[name]])
        is_amount = np.isfinite(values) & ~np.isin(values, readable.get(name, Readable()).codes)
        columns[name] = np.where(is_amount, values, np.nan)
    numeric = {name: x for name, x in columns.items() if model.feature(name).levels is None}
    ends = {
        name: [x for s in surveys for x in s.ranges.get(name, ()) if np.isfinite(x)]
        for name in moving
    }
    scored = people[_is_scored(judge, people) & ~judge.lacks_threshold(people)]
    groups = tuple(group for group in patterns.one_hots(columns) if set(group) & set(moving))
    return patterns.Profile(
        {name: (min(found), max(found)) for name, found in ends.items() if found},
        tuple(patterns.orderings(numeric, moving)),
        groups,
        tuple(group for group in groups if patterns.is_exhaustive(columns, group)),
        {
            name: patterns.trend(model, people, name, numeric[name])
            for name in policy.features
            if name in numeric and name in model.inputs
        },
        model.baseline(scored),
        just_approved(judge, scored),
        patterns.blank_record(model, scored),
    )


def blank_record_warnings(judge: Judge, survey: Survey, profile: patterns.Profile) -> Iterator[str]:
    if profile.blank_record:
        share = profile.is_blank(judge.model, _people(judge, survey)).mean()
        yield (
            f"{percent(share)} of the rows have the very same value in every input, as records "
            "with no credit file do. If they don't belong, leave them out with population.where."
        )
