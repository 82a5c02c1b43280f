"""Turns checked settings and reference data into a `Policy`."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean

import numpy as np

from recourse_engine.errors import InputError, Problems
from recourse_engine.model.additive import Feature, Model
from recourse_engine.policy import reference as profile
from recourse_engine.policy.check import level_named
from recourse_engine.policy.grid import Grid
from recourse_engine.policy.reference import Reference, Storage
from recourse_engine.policy.rules import LevelRule, NumberRule, Policy, Rule
from recourse_engine.policy.settings import (
    DIFFICULTY_FACTORS,
    CostSettings,
    Direction,
    FeatureSettings,
    Measure,
    PlanSettings,
)


def resolve_policy(
    model: Model,
    features: Mapping[str, FeatureSettings],
    cost: CostSettings,
    plans: PlanSettings,
    reference: Reference,
    margin: float = 0.0,
) -> Policy:
    problems = Problems()
    rules: list[Rule] = []
    for name, feature in model.inputs.items():
        if name in features and not features[name].is_fixed:
            with problems.collect():
                rules.append(resolve_rule(feature, features[name], cost.measure, reference))
    problems.raise_any()
    is_auto = cost.categorical_weight == "auto"
    factor = balancing_weight(rules, reference) if is_auto else float(cost.categorical_weight)
    weighted = [replace(r, weight=r.weight * factor) if r.kind == "level" else r for r in rules]
    return Policy(
        tuple(weighted), plans.max_changes, plans.count, plans.alternatives, margin, cost.measure
    )


def resolve_rule(
    feature: Feature, settings: FeatureSettings, measure: Measure, reference: Reference
) -> Rule:
    known = reference.resolved.get(feature.name)
    if known and known[0] == (settings, measure):
        return known[1]
    column = reference.column(feature.name)
    rule: Rule
    if feature.levels is None:
        rule = _number_rule(feature, settings, measure, column, reference.storage(feature.name))
    else:
        rule = _level_rule(feature, settings, measure, column)
    reference.resolved.setdefault(feature.name, ((settings, measure), rule))
    return rule


def balancing_weight(rules: list[Rule], reference: Reference) -> float:
    """The weight that makes the mean move between levels cost as much as the mean numeric move.

    A numeric move is one between two people of the reference data. The features' own weights
    are left out, or this would undo them.
    """
    numeric = [_mean_move(r, reference.column(r.feature)) for r in rules if r.kind == "number"]
    levels = [r.step_cost or fmean(r.costs.values() or [0]) for r in rules if r.kind == "level"]
    if not any(numeric) or not any(levels):
        return 1.0
    return fmean(numeric) / fmean(levels)


def _mean_move(rule: NumberRule, column: np.ndarray) -> float:
    positions = rule.position(_ordinary(column, rule))
    count = len(positions)
    # The k-th smallest of n values is the greater in k pairs and the smaller in n - 1 - k.
    total = float(np.sum(positions * (2 * np.arange(count) - (count - 1))))
    return total / max(count * (count - 1) / 2, 1) / rule.scale


def _ordinary(column: np.ndarray, rule: NumberRule) -> np.ndarray:
    """The values that are amounts, in ascending order."""
    values = column[np.isfinite(column)]
    if rule.special:
        values = values[~rule.is_special(values)]
    values.sort()
    return values


def _weight(settings: FeatureSettings) -> float:
    weight = 1.0 if settings.weight is None else settings.weight
    return weight * DIFFICULTY_FACTORS[settings.difficulty or 3]


def _direction(settings: FeatureSettings) -> Direction:
    return settings.change if settings.change in ("increase", "decrease") else "any"


def _number_rule(
    feature: Feature,
    settings: FeatureSettings,
    measure: Measure,
    column: np.ndarray,
    storage: Storage,
) -> NumberRule:
    rule = NumberRule(
        feature.name,
        Grid(0.0, storage.float32, settings.transform == "log10"),
        _direction(settings),
        special=tuple(settings.special or ()),
        max_increase=settings.max_increase,
        max_decrease=settings.max_decrease,
        measure=measure,
        weight=_weight(settings),
    )
    values = _ordinary(column, rule)
    low, high = _range(settings, storage, values)
    return replace(
        rule,
        grid=_grid(feature, settings, storage, values),
        low=low,
        high=high,
        scale=(settings.scale or profile.scale_of(values)) if measure == "distance" else 1.0,
        percentiles=profile.percentiles_of(values) if measure == "percentile" else None,
    )


def _grid(
    feature: Feature, settings: FeatureSettings, storage: Storage, values: np.ndarray
) -> Grid:
    log10 = settings.transform == "log10"
    step = settings.step
    if step is None:
        step = profile.precision_of(values, storage.float32, log10)
    grid = Grid(step or (0.0 if log10 else storage.finest_step), storage.float32, log10)
    if all(grid.is_exact_up_to(cut) for cut in (*feature.cuts[:1], *feature.cuts[-1:])):
        return grid
    if settings.step:
        cause = 'transform = "log10" with this' if log10 else "this"
        raise InputError(
            f"features.{feature.name}: {cause} step is too fine for the size of the values. "
            "Write step = 0 to allow any value."
        )
    return replace(grid, step=0.0)


def _range(
    settings: FeatureSettings, storage: Storage, values: np.ndarray
) -> tuple[float | None, float | None]:
    low, high = settings.range or (-np.inf, np.inf)
    # The model scores -5 as it scores the code -9 if no amount lies between them. So a code
    # beyond the amounts also closes the gap that leads to it.
    for code in settings.special or () if len(values) else ():
        low = values[0] if low <= code < values[0] else low
        high = values[-1] if values[-1] < code <= high else high
    low = low if storage.low is None else max(low, storage.low)
    high = high if storage.high is None else min(high, storage.high)
    return (float(low) if np.isfinite(low) else None, float(high) if np.isfinite(high) else None)


def _level_rule(
    feature: Feature, settings: FeatureSettings, measure: Measure, column: np.ndarray
) -> LevelRule:
    levels = feature.levels or ()
    shares = profile.level_shares(column, len(levels))
    default = np.ones(len(levels)) if measure == "changes" else 1 - shares
    costs = dict(zip(levels, default.tolist(), strict=True))
    costs |= {level_named(key, feature): x for key, x in (settings.level_costs or {}).items()}
    moves = {level_named(key, feature): tuple(new) for key, new in (settings.moves or {}).items()}
    return LevelRule(
        feature.name,
        {level: costs[level] for level in levels if level in (settings.levels or costs)},
        _weight(settings),
        _direction(settings),
        tuple(settings.order) if settings.order else levels if feature.ordered else None,
        settings.step_cost,
        moves or None,
    )
