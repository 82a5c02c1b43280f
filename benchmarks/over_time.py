"""False alarms and delays of `trend`, the coverage of `compare`, and the time of `trend`.

python benchmarks/over_time.py [--trials 1000]
python benchmarks/over_time.py --speed
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from numpy.random import Generator

from recourse_engine.analysis.gaps.by_group import Compared, Population
from recourse_engine.analysis.gaps.gap import Gap
from recourse_engine.analysis.groups import Attribute
from recourse_engine.analysis.metrics import APPROVAL, MEAN_COST, MEDIAN_COST, RECOURSE
from recourse_engine.analysis.outcomes import Outcomes, Sample
from recourse_engine.analysis.over_time import changes
from recourse_engine.analysis.over_time.digest import Digest, Period, Point
from recourse_engine.analysis.over_time.series import alerts_of
from recourse_engine.analysis.rows import Figure
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.disclosure.periods import shown_series
from recourse_engine.population.attributes import EVERYONE
from recourse_engine.solve.status import Status
from recourse_engine.store.stored_run import StoredRun

SETTINGS, METRICS = StatisticsSettings(), [APPROVAL, RECOURSE, MEAN_COST, MEDIAN_COST]
SHARES, TEN_POINTS = {"a": 0.5, "b": 0.25, "c": 0.15, "d": 0.1}, 0.2533
"""Half are approved, so scores that are lower by this much lose ten points."""


def decided(scores: np.ndarray) -> Outcomes:
    """A plan costs what the score lacks, and beyond a limit there is none."""
    status = np.select(
        [scores > 0, scores > -1.3], [Status.approved, Status.optimal], Status.infeasible
    )
    costs = np.where(status == Status.optimal, -scores, np.nan)
    return Outcomes(status.astype(np.uint8), costs, costs, np.ones(len(scores), int))


def people(size: int, rng: Generator, penalty: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Their groups and scores. The penalty falls on group b."""
    groups = rng.choice(len(SHARES), size, p=list(SHARES.values())).astype(np.uint8)
    return groups, rng.normal(size=size) - penalty * (groups == 1)


def period(number: int, a_year: int, groups: np.ndarray, scores: np.ndarray) -> Period:
    members = {(EVERYONE, EVERYONE): np.arange(len(groups))}
    members |= {("x", label): np.flatnonzero(groups == at) for at, label in enumerate(SHARES)}
    points, outcomes = [], decided(scores)
    for key, rows in members.items():
        for metric in METRICS[:3]:
            estimate = metric.estimate(Sample(outcomes, rows, None))
            points.append(Point(*key, metric.name, round(estimate.people), Figure.of(estimate)))
    digest = Digest(
        title="",
        fingerprints={"people": str(number), "prices": ""},
        statistics=SETTINGS,
        hide_below=5,
        references={"x": "a"},
        names={},
        shown=[point for point in points if point.figure.exists],
        whole=[x for x in points if x.metric != MEAN_COST.name and x.figure.exists],
    )
    return Period(str(number), "", digest, a_year)


def alerts(size: int, penalties: list[float], a_year: int, rng: Generator) -> list:
    periods = [period(at, a_year, *people(size, rng, x)) for at, x in enumerate(penalties)]
    return list(alerts_of(shown_series(periods).value))


def false_alarms(size: int, a_year: int, trials: int, rng: Generator) -> float:
    """The share of years with any alert."""
    return float(np.mean([bool(alerts(size, [0] * a_year, a_year, rng)) for _ in range(trials)]))


def delays(size: int, trials: int, rng: Generator) -> Iterator[float]:
    """In months with the gap, which opens after six without. Infinite past twelve."""
    for _ in range(trials):
        found = alerts(size, [0] * 6 + [TEN_POINTS] * 12, 12, rng)
        seen = (x.seen_at - 5 for each, x in found if (each.group, each.metric) == ("b", APPROVAL))
        yield min((months for months in seen if months > 0), default=np.inf)


def gap_changes(old: tuple, new: tuple, is_paired: bool) -> list[changes.GapChange]:
    gaps, moves = [], []
    for groups, scores in (old, new):
        outcomes, attribute = decided(scores), Attribute("x", (*SHARES, "missing"), groups)
        compared = Compared(Population(outcomes, [attribute]), METRICS, SETTINGS, {"x": "a"})
        own = [x for x in compared.gaps(Gap, compared.readings) if x.group.label == "b"]
        gaps.append(own)
        moves.append(
            [changes.influences(outcomes, x.metric, [groups == 1, groups == 0]) for x in own]
        )
    return [
        changes.gap_change(was, now, is_paired * changes.correlation_of(first, second))
        for was, now, first, second in zip(*gaps, *moves, strict=True)
    ]


def coverage(size: int, is_paired: bool, trials: int, rng: Generator) -> dict[str, float]:
    """The new model moves each score a little, and group b's down."""

    def drawn(size: int) -> tuple[tuple, tuple]:
        old = people(size, rng, 0.2)
        groups, scores = old if is_paired else people(size, rng, 0.2)
        return old, (groups, scores + rng.normal(-0.1 * (groups == 1), 0.3))

    truths, held = gap_changes(*drawn(min(500 * size, 5_000_000)), False), defaultdict(list)
    for _ in range(trials):
        for truth, each in zip(truths, gap_changes(*drawn(size), is_paired), strict=True):
            held[each.metric.name].append(each.change.low <= truth.change.value <= each.change.high)
    return {name: float(np.mean(x)) for name, x in held.items()}


def seconds(*arguments: object) -> float:
    start, command = time.perf_counter(), Path(sys.executable).with_name("recourse-audit")
    subprocess.run([command, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - start


def speed(folder: Path) -> None:
    """Copies of the demo's run, one a day, that hold only what `trend` may read."""
    audit = seconds("run", "data/taiwan.toml", "--out", folder / "demo", "--direct")
    manifest, times = StoredRun.finished(folder / "demo").manifest, []
    for count in (36, 365):
        for day in range(count):
            (run := folder / str(count) / str(day) / "summary").mkdir(parents=True)
            shutil.copy(folder / "demo" / "summary" / "digest.json", run)
            dated = manifest.model_copy(update={"day": str(date(2025, 1, 1) + timedelta(day))})
            (run.parent / "manifest.json").write_bytes(dated.dump())
        times.append(seconds("trend", folder / str(count), "--out", folder / f"trend-{count}"))
    print(f"365 runs: {times[1] / times[0]:.1f} times 36, and {times[1] / audit:.2f} of an audit.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--speed", action="store_true")
    trials, is_timed = vars(parser.parse_args()).values()
    if is_timed:
        with tempfile.TemporaryDirectory() as folder:
            return speed(Path(folder))
    rng = np.random.default_rng(0)
    for size in (500, 2000, 10_000):
        rates = {x: false_alarms(size, x, trials * 12 // x, rng) for x in (12, 52)}
        delay = np.quantile([*delays(size, trials // 4, rng)], [0.5, 0.9], method="higher")
        print(f"{size:,} a period: false alarms {rates}; months to an alert, 50% and 90%: {delay}")
        for is_paired in (False, True):
            print(f"  coverage, paired={is_paired}: {coverage(size, is_paired, trials, rng)}")
    return None


if __name__ == "__main__":
    main()
