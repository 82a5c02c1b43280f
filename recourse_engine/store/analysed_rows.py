"""Reads a run's row tables as the arrays that the analysis takes."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from recourse_engine.analysis.gaps.by_group import FactorValues, Scores
from recourse_engine.analysis.groups import Attribute
from recourse_engine.analysis.outcomes import UNRECORDED, Outcomes
from recourse_engine.analysis.refused import RefusedPeople
from recourse_engine.population.attributes import AttributeSpec, membership
from recourse_engine.population.facts import OUTCOME, RECORDED, WEIGHT, Factor, facts_of
from recourse_engine.population.values import level_codes
from recourse_engine.store.stored_run import StoredRun, new_values, status_codes


def outcomes_in(frame: pl.DataFrame, facts: Sequence[str] = ()) -> Outcomes:
    return Outcomes(
        status_codes(frame),
        frame["cost"].to_numpy(),
        frame["lower_bound"].to_numpy(),
        frame["changes"].fill_null(0).to_numpy().astype(np.uint16),
        frame[WEIGHT].fill_null(1.0).to_numpy() if WEIGHT in facts else None,
        frame[RECORDED].cast(pl.Int8).fill_null(UNRECORDED).to_numpy()
        if RECORDED in facts
        else None,
    )


def fact_names(run: StoredRun) -> list[str]:
    return [fact.name for fact in facts_of(run.manifest.settings.population)]


def read_outcomes(run: StoredRun) -> Outcomes:
    facts = fact_names(run)
    frames = run.parts("outcomes", ["status", "cost", "lower_bound", "changes", *facts])
    columns = zip(*(outcomes_in(frame, facts) for frame in frames), strict=True)
    found = Outcomes._make(None if parts[0] is None else np.concatenate(parts) for parts in columns)
    return found._replace(
        grounds=_judged(run, run.judge.grounds) if run.judge.links.require else None
    )


def _judged(run: StoredRun, judge: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
    """Calls it with everyone's scores, and as much of their records as the decision reads."""
    links, names = run.judge.links, run.manifest.columns
    read = [x for formula in links.formulas() for x in formula.columns] + links.followers
    read = [
        names[x] for x in dict.fromkeys(read) if x in run.columns and run.judge.decision_columns
    ]
    parts = zip(run.parts("people", ["row", *read]), run.parts("outcomes", ["score"]), strict=True)
    return np.concatenate([judge(run.people(x), y["score"].to_numpy()) for x, y in parts])


def read_scores(run: StoredRun) -> Scores:
    decision, margin = run.judge.decision, _judged(run, run.judge.margins)
    low, high = decision.target or (decision.threshold, math.inf)
    side, cutoff = (
        (1.0, low) if high == math.inf else (-1.0, high if low == -math.inf else math.nan)
    )
    good = read_good(run)
    has_chances = good is not None and decision.target is None
    chance = _column(run, "prediction").to_numpy() if has_chances else None
    return Scores(margin, chance, good, 0.0 if run.judge.links.threshold else cutoff, side)


def read_good(run: StoredRun) -> np.ndarray | None:
    """1, 0, or NaN. If nobody whom the lender declined has the good outcome, they have none."""
    if OUTCOME not in fact_names(run):
        return None
    good = _column(run, OUTCOME).cast(pl.Float64).to_numpy(writable=True)
    good[_column(run, "score").is_null().to_numpy()] = math.nan
    if RECORDED in fact_names(run):
        was_lent_to = _column(run, RECORDED).fill_null(False).to_numpy()
        good[~was_lent_to] = good[~was_lent_to] if (good[~was_lent_to] == 1).any() else math.nan
    return good


def read_factors(run: StoredRun) -> list[FactorValues]:
    return [_values_of(factor, _column(run, factor.stored_as)) for factor in run.manifest.factors]


def _values_of(factor: Factor, column: pl.Series) -> FactorValues:
    if factor.has_levels:
        levels = column.rank("dense").fill_null(0).to_numpy()
        return FactorValues(factor.column, None, levels, levels == 0)
    amounts = column.to_numpy(writable=True)
    levels = (is_missing := ~np.isfinite(amounts)).astype(np.uint8)
    for at, code in enumerate(factor.codes, start=2):
        levels[amounts == code] = at
    amounts[levels > 0] = math.nan
    return FactorValues(factor.column, amounts, levels, is_missing)


def _column(run: StoredRun, name: str) -> pl.Series:
    return pl.concat(run.parts("outcomes", [name])).to_series()


def attribute_in(run: StoredRun, frame: pl.DataFrame, spec: AttributeSpec) -> Attribute:
    columns = [frame.get_column(run.manifest.columns[name]) for name in spec.columns]
    if spec.probabilities:
        values = membership(np.stack([column.to_numpy() for column in columns], 1))
    else:
        codes = level_codes(columns[0], spec.levels)
        values = np.nan_to_num(codes, nan=len(spec.levels)).astype(np.uint8)
    return Attribute(spec.name, spec.labels, values)


def read_attribute(run: StoredRun, spec: AttributeSpec) -> Attribute:
    names = list(dict.fromkeys(run.manifest.columns[column] for column in spec.columns))
    parts = [attribute_in(run, frame, spec).values for frame in run.parts("outcomes", names)]
    return Attribute(spec.name, spec.labels, np.concatenate(parts))


def read_attributes(run: StoredRun) -> list[Attribute]:
    return [read_attribute(run, spec) for spec in run.manifest.attributes]


def refused_people(
    run: StoredRun,
    outcomes: Outcomes,
    attributes: list[Attribute],
    records: pl.DataFrame,
    changes: pl.DataFrame,
) -> RefusedPeople:
    """All are of the same rows, in rising order, but that `changes` may have others too."""
    features, rows = run.manifest.policy.features, records["row"]
    new, costs = np.full((len(rows), len(features)), np.nan), np.zeros((len(rows), len(features)))
    changes = changes.filter(pl.col("row").is_in(rows.implode()), plan=0)
    for (name,), lines in changes.partition_by("feature", as_dict=True).items():
        at = np.searchsorted(rows, lines["row"].to_numpy()), features.index(str(name))
        new[at], costs[at] = new_values(lines, run.model, str(name)), lines["cost"].to_numpy()
    return RefusedPeople(outcomes, attributes, run.people(records), new, costs)
