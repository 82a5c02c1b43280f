"""What a trend may show: each run's figures as its report has them, and small groups over time."""

from collections.abc import Iterator, Sequence

from recourse_engine.analysis.gaps.by_group import in_steps
from recourse_engine.analysis.metrics import MEAN_COST
from recourse_engine.analysis.over_time.digest import Period, Point
from recourse_engine.analysis.over_time.series import Observed, Series, references_of, series_of
from recourse_engine.analysis.rows import Figure
from recourse_engine.disclosure._seal import SEAL
from recourse_engine.disclosure.shown import Shown
from recourse_engine.population.attributes import EVERYONE
from recourse_engine.stats.estimates import Share

Key = tuple[str, str, str]


def shown_series(periods: Sequence[Period]) -> Shown[list[Series]]:
    """Pools never overlap, and none of their periods is also shown alone."""
    references, prices = references_of(periods), periods[-1].digest.fingerprints["prices"]
    observed, pools = list[Observed](), dict[Key, list[tuple[int, Point, Point]]]()
    for at, (_, _, digest, _) in enumerate(periods):
        shown, whole = ({x[:3]: x for x in points} for points in (digest.shown, digest.whole))
        fewest = max(digest.statistics.min_group_size, 2 * digest.hide_below)
        for key, point in whole.items():
            other = whole.get((key[0], references.get(key[0], ""), key[2]))
            if other and (point.people or 0) < fewest <= (other.people or 0):
                shown.pop(key, None)
                pools.setdefault(key, []).append((at, point, other))
                if done := list(_pooled(pools[key], fewest, digest.hide_below)):
                    observed, pools[key] = observed + done, []
            else:
                pools.pop(key, None)
        if digest.fingerprints["prices"] != prices:  # a ratio of costs hardly depends on them
            shown.pop((EVERYONE, EVERYONE, MEAN_COST.name), None)
        for (attribute, _, metric), point in shown.items():
            other = shown.get((attribute, references.get(attribute, ""), metric))
            observed.append(Observed(at, at, point, other))
    return Shown(series_of(periods, observed), SEAL)


def _pooled(
    pool: list[tuple[int, Point, Point]], fewest: int, hide_below: int
) -> Iterator[Observed]:
    """Once it is large enough. Its counts are rounded, so no subtraction gives one period's."""
    places, *sides = zip(*pool, strict=True)
    own, other = (_joined(points, hide_below) for points in sides)
    if sum(point.people or 0 for point in sides[0]) >= fewest and own.figure.exists:
        yield Observed(
            places[0], places[-1], own._replace(people=None), other if other.figure.exists else None
        )


def _joined(points: Sequence[Point], hide_below: int) -> Point:
    people, step = sum(point.people or 0 for point in points), max(hide_below, 1)
    share = sum(point.figure.value * (point.people or 0) for point in points) / (people or 1)
    value = in_steps(share, people, step)
    people = max(step * round(people / step), step)
    figure = Figure.of(Share(round(value.value, 2), people, people)) if value.exists else value
    return points[0]._replace(people=people, figure=figure)
