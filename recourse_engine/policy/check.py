"""Finds the rules that contradict each other or don't fit their feature."""

from collections.abc import Iterator, Mapping

import numpy as np

from recourse_engine import limits
from recourse_engine.errors import suggestion
from recourse_engine.model.additive import Feature, Model
from recourse_engine.model.levels import by_loose_key, loose_key
from recourse_engine.policy.grid import Grid
from recourse_engine.policy.settings import (
    DESCRIPTIVE_KEYS,
    FIXED_DIFFICULTY,
    CostSettings,
    FeatureSettings,
)

NUMBER_KEYS = {"range", "step", "scale", "max_increase", "max_decrease", "special", "transform"}
LEVEL_KEYS = {"levels", "level_costs", "order", "step_cost", "moves", "level_labels"}
UNUSED_BY_MEASURE = {
    "distance": set(),
    "percentile": {"scale"},
    "changes": {"scale", "level_costs", "step_cost"},
}
LARGEST_LOGARITHM = 15


def rule_problems(
    model: Model, features: Mapping[str, FeatureSettings], cost: CostSettings
) -> Iterator[str]:
    for name, settings in features.items():
        if name not in model.index:
            yield f"features: the model has no feature {name!r}. {suggestion(name, model.index)}"
            continue
        for problem in _feature_problems(model.feature(name), settings, cost):
            yield f"features.{name}: {problem}"
    if cost.measure == "changes" and cost.categorical_weight == "auto":
        yield 'cost: categorical_weight = "auto" contradicts measure = "changes".'


def level_named(key: str, feature: Feature) -> str:
    """The level that a key of a TOML table means. Keys have no type, so `true` may mean 1."""
    levels = feature.levels or ()
    return key if key in levels else by_loose_key(levels).get(loose_key(key)) or key


def _feature_problems(
    feature: Feature, settings: FeatureSettings, cost: CostSettings
) -> Iterator[str]:
    given = settings.given.keys()
    is_number = feature.levels is None
    for key in sorted(given & (LEVEL_KEYS if is_number else NUMBER_KEYS)):
        yield f"{key} doesn't fit a {'numeric' if is_number else 'categorical'} feature."
    for key in sorted(given & UNUSED_BY_MEASURE[cost.measure]):
        yield f'{key} has no effect under cost.measure = "{cost.measure}".'
    if not is_number:
        yield from _unknown_levels(feature, settings)
    if settings.is_fixed:
        yield from _fixed_problems(settings)
    elif is_number:
        yield from _number_problems(settings)
    else:
        yield from _level_problems(feature, settings)


def _fixed_problems(settings: FeatureSettings) -> Iterator[str]:
    fixing = {"change": "none", "difficulty": FIXED_DIFFICULTY}
    cause = 'change = "none"' if settings.change == "none" else f"difficulty = {FIXED_DIFFICULTY}"
    for key, value in settings.given.items():
        if key not in DESCRIPTIVE_KEYS and fixing.get(key) != value:
            yield f"{key} contradicts {cause}, which fixes the feature."


def _number_problems(settings: FeatureSettings) -> Iterator[str]:
    for key, direction in (("max_increase", "decrease"), ("max_decrease", "increase")):
        if key in settings.given and settings.change == direction:
            yield f'{key} contradicts change = "{direction}".'
    if settings.range is None:
        return
    ends = np.array(settings.range)
    if settings.transform and (np.isfinite(ends) & (ends > LARGEST_LOGARITHM)).any():
        yield 'with transform = "log10", range is in logarithms: write 5 for 100,000.'
    elif settings.step and np.isfinite(ends).all():
        grid = Grid(settings.step, log10=settings.transform is not None)
        if grid.is_exact_up_to(ends[0]) and grid.at_least(ends[:1])[0] > ends[1]:
            yield f"range {settings.range} holds no multiple of step {settings.step:g}."


def _unknown_levels(feature: Feature, settings: FeatureSettings) -> Iterator[str]:
    moves = settings.moves or {}
    named = {
        "levels": settings.levels or [],
        "order": settings.order or [],
        "level_costs": [level_named(key, feature) for key in settings.level_costs or {}],
        "level_labels": [level_named(key, feature) for key in settings.level_labels or {}],
        "moves": [x for old, new in moves.items() for x in (level_named(old, feature), *new)],
    }
    known = set(feature.levels or ())
    for key, levels in named.items():
        for level in levels:
            if level not in known:
                hint = suggestion(level, feature.levels or ())
                yield f"{key} names the level {level!r}, which the model doesn't know. {hint}"


def _level_problems(feature: Feature, settings: FeatureSettings) -> Iterator[str]:
    if len(feature.levels or ()) > limits.LEVELS_THAT_CHANGE:
        yield f"a feature that changes may have at most {limits.LEVELS_THAT_CHANGE:,} levels."
    for key in ("levels", "moves", "order"):
        if key in settings.given and not settings.given[key]:
            yield f'{key} is empty. To fix the feature, write change = "none".'
    order = settings.order or (list(feature.levels or ()) if feature.ordered else [])
    if len(set(order)) < len(order):
        yield "order names a level twice."
    if settings.change in ("increase", "decrease") and not order:
        yield f'change = "{settings.change}" needs order: the model has no order for these levels.'
    if settings.step_cost and not order:
        yield "step_cost needs order: the model has no order for these levels."
    if settings.step_cost and settings.level_costs:
        yield "step_cost and level_costs both set the cost of a move. Keep one."
    if settings.order and not settings.step_cost and settings.change in (None, "any"):
        yield 'order has no effect without step_cost, or change = "increase" or "decrease".'
    for key in settings.level_costs or {}:
        if settings.levels and level_named(key, feature) not in settings.levels:
            yield f"level_costs prices {key!r}, which levels forbids."
    for key, targets in (settings.moves or {}).items():
        for target in targets:
            yield from _move_problems(level_named(key, feature), target, settings, order)


def _move_problems(
    old: str, new: str, settings: FeatureSettings, order: list[str]
) -> Iterator[str]:
    move = f"moves allows {old!r} to {new!r}"
    if settings.levels and new not in settings.levels:
        yield f"{move}, which levels forbids."
    if settings.change in ("increase", "decrease") and order:
        rises = old in order and new in order and order.index(new) > order.index(old)
        falls = old in order and new in order and order.index(new) < order.index(old)
        if not (rises if settings.change == "increase" else falls):
            yield f'{move}, which change = "{settings.change}" forbids.'
