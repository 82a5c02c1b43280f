"""Where the parts of the page's two small charts go. Matplotlib would take too long for an edit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recourse_engine.commands.review.by_hand import Course
from recourse_engine.model.decision import Decision
from recourse_engine.report.person.case import Standing

LEFT, RIGHT, TOP, BOTTOM = 56, 330, 12, 132


class Plot(NamedTuple):
    points: list[tuple[float, float, bool]]
    """Each with whether it wins."""
    cutoffs: list[list[tuple[float, float]]]
    ticks: list[tuple[float, str]]


class Gauge(NamedTuple):
    """In percent of its width."""

    score: float
    start: float
    end: float
    """Of the approved stretch."""


def shown(decision: Decision, prediction: float) -> str:
    return f"{100 * prediction:.1f}%" if decision.target is None else f"{prediction:,.4g}"


def _spread(
    values: Sequence[float] | np.ndarray, ends: np.ndarray, to: tuple[int, int]
) -> list[float]:
    middle = [sum(to) / 2] * len(values)
    return [round(np.interp(x, ends, to), 1) for x in values] if ends[1] > ends[0] else middle


def plot_of(course: Course, decision: Decision) -> Plot:
    count, high = len(course.values), (decision.target or (0, math.inf))[1]
    lines = [x for x in (course.thresholds, np.full(count, high)) if np.isfinite(x).all()]
    every = np.concatenate([course.predictions, *lines])
    ends = np.array([np.nanmin(every), np.nanmax(every)])
    along = np.arange(count) if isinstance(course.values[0], str) else np.array(course.values)
    xs = _spread(along, along[[0, -1]], (LEFT, RIGHT))
    ys, *cutoffs = (
        _spread(np.nan_to_num(x), ends, (BOTTOM, TOP)) for x in (course.predictions, *lines)
    )
    return Plot(
        list(zip(xs, ys, course.wins.tolist(), strict=True)),
        [[(LEFT, line[0]), *zip(xs, line, strict=True), (RIGHT, line[-1])] for line in cutoffs],
        [(y, shown(decision, x)) for y, x in zip((BOTTOM, TOP), ends, strict=True)],
    )


def gauge_of(standing: Standing, decision: Decision) -> Gauge:
    marks = np.array([standing.prediction, standing.threshold, (decision.target or (0, 1))[1]])
    known = marks[np.isfinite(marks)]
    room = max(np.ptp(known), 0.05 * np.abs(known).max(), 1e-9)
    ends = [0, 1] if decision.target is None else [known.min() - room, known.max() + room]
    return Gauge(*_spread(marks, np.array(ends), (0, 100)))
