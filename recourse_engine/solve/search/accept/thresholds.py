"""Holds a model's scores against its window, or against a threshold that is a formula."""

import numpy as np

from recourse_engine.model.decision import PAST_ANY_SCORE
from recourse_engine.solve.compiler.jit import kernel
from recourse_engine.solve.links import EBM_LOGIT, FLOAT32_LOGIT, POINTS, PROBABILITY, Links
from recourse_engine.solve.search.accept.curves import curve_at
from recourse_engine.solve.search.accept.forks import rounded
from recourse_engine.solve.tables import Goal

BEYOND_ANY_PROBABILITY = 800.0
"""Past this score, a probability rounds to 0 or 1."""
UNBOUNDED, CURVE_WOBBLE = 1e100, 1e-8


@kernel
def passes(goal: Goal, links: Links, model: np.record) -> bool:
    """Whether every score from the model's lowest to its highest is certain to."""
    head = links.head[0]
    if head.threshold < 0:
        return model.low <= model.lowest and model.highest <= model.high
    register = links.registers[head.threshold]
    worst = model.lowest if goal.side > 0 else model.highest
    is_one = register.low == register.high
    return not register.null and _passes(
        links, model, worst, register.high + head.margin, goal.side, is_one
    )


@kernel
def _passes(
    links: Links, model: np.record, score: float, threshold: float, side: float, is_one: bool
) -> bool:
    """As `Decision.passes`. Ties count only where the threshold has one value."""
    if model.response == POINTS:
        return score >= threshold - model.allowance
    second, at_half = prediction(links, model, score), threshold == 0.5 and is_one
    chance = second if side > 0 else rounded(1 - second, model.is_float32)
    if model.response == EBM_LOGIT and model.calibration < 0:
        return (score > 0) == (side > 0) if at_half else chance > threshold
    if model.response == FLOAT32_LOGIT and model.calibration < 0:
        return (second > 0.5) == (side > 0) if at_half else chance > threshold
    return chance > threshold + (-model.tie if at_half and model.wins_ties else model.tie)


@kernel
def prediction(links: Links, model: np.record, score: float) -> float:
    """The second class's probability, or a regressor's score. It never falls as the score rises."""
    if model.calibration < 0:
        return _second_chance(model, score)
    given = score if model.calibrates_score else _second_chance(model, score)
    return min(max(curve_at(links.numbers, model.calibration, given), 0.0), 1.0)


@kernel
def least_score(links: Links, model: np.record, aim: float, side: float) -> float:
    """No lower score has a prediction that reaches the aim. All count towards approval."""
    if model.response == POINTS:
        return max(aim, -UNBOUNDED)
    low, high = -PAST_ANY_SCORE, PAST_ANY_SCORE
    for _ in range(64):
        middle = (low + high) / 2
        reaches = side * prediction(links, model, side * middle) >= aim - CURVE_WOBBLE
        low, high = (low, middle) if reaches else (middle, high)
    return -UNBOUNDED if low == -PAST_ANY_SCORE else low


@kernel
def _second_chance(model: np.record, score: float) -> float:
    if model.response >= PROBABILITY:
        return score
    if model.response == FLOAT32_LOGIT:
        against = np.float32(np.exp(min(-score, 88.7)))
        return np.float64(np.float32(1) / (np.float32(1) + against))
    odds = np.exp(min(score, 700.0))
    return odds / (odds + 1)


@kernel
def easiest_edge(goal: Goal, links: Links) -> float:
    """No lower score, counted towards approval, passes any threshold in its register.

    Under a formula, all models but the calibrated have one link.
    """
    least, doubt = links.registers[links.head[0].threshold].low + links.head[0].margin, 0.0
    for model in links.models:
        doubt = max(
            doubt, model.allowance, 3e-7 * model.is_float32, 2 * model.tie * model.wins_ties
        )
    if links.models[0].response == POINTS:
        return max(least - doubt, -1e100)
    least -= doubt + 1e-14
    if links.head[0].is_calibrated:
        edge = np.inf
        for model in links.models:
            edge = min(edge, least_score(links, model, least - (goal.side < 0), goal.side))
        return max(edge, -PAST_ANY_SCORE)
    if links.models[0].response == PROBABILITY:
        return min(max(least, -1.0), 2.0) - (goal.side < 0)
    if not 0 < least < 1:
        return -BEYOND_ANY_PROBABILITY if least <= 0 else BEYOND_ANY_PROBABILITY
    return np.log(least / (1 - least))
