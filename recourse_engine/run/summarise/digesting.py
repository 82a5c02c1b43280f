"""Makes a run's digest."""

import hashlib
from collections.abc import Iterator

import numpy as np
import polars as pl

from recourse_engine.analysis.gaps.by_group import Level
from recourse_engine.analysis.groups import OVERALL
from recourse_engine.analysis.outcomes import Count
from recourse_engine.analysis.over_time.digest import FOLLOWED, Digest, Point, Sketch
from recourse_engine.analysis.summary import Summary
from recourse_engine.report.context import Context
from recourse_engine.run.sampling import in_sample
from recourse_engine.store.stored_run import StoredRun

SAMPLED_ROWS, QUANTILES, MOST_LEVELS = 100_000, 200, 200


def digested(context: Context, whole: Summary, sketches: dict[str, Sketch]) -> Digest:
    manifest, names, shown = context.manifest, dict[str, dict[str, str]](), context.summary
    for group in (*whole.single_groups, *shown.single_groups):
        names.setdefault(group.attribute, {})[group.label] = context.names.people(group)
    keys = "measure", "weight", "scale", "percentiles", "costs", "step_cost"
    prices = [(x.feature, *(getattr(x, key, None) for key in keys)) for x in manifest.policy.rules]
    return Digest(
        title=manifest.settings.report.title,
        fingerprints=manifest.fingerprints
        | {"prices": hashlib.sha256(repr(prices).encode()).hexdigest()},
        statistics=manifest.settings.statistics,
        hide_below=manifest.settings.report.hide_below,
        references={x.attributes[0]: x.reference.label for x in shown.single_splits if x.reference},
        names=names,
        shown=list(_points(shown)),
        whole=[point for point in _points(whole) if FOLLOWED[point.metric].is_rate],
        sketches=sketches | dict(_mix_of_groups(context)),
    )


def _points(summary: Summary) -> Iterator[Point]:
    for group in (OVERALL, *summary.single_groups):
        for level in summary.rows(Level, group):
            if level.metric.name in FOLLOWED and level.value.exists:
                yield Point(
                    group.attribute, group.label, level.metric.name, level.people, level.value
                )


def _mix_of_groups(context: Context) -> Iterator[tuple[str, Sketch]]:
    summary = context.summary
    for split in summary.single_splits:
        sizes = {group.label: summary.figure(Count.people, group) for group in split.groups}
        levels = {label: round(size.value) for label, size in sizes.items() if size.exists}
        label = f"The mix of {context.names.feature(*split.attributes)}"
        yield (
            f"group {split.attributes[0]}",
            Sketch(label, summary.count(Count.people), 0, [], levels),
        )


def sketches_of(run: StoredRun, context: Context) -> dict[str, Sketch]:
    """Of the score and of each input, from a sample of the rows that are not excluded."""
    manifest, parts = run.manifest, []
    for people, outcomes in zip(
        run.parts("people"), run.parts("outcomes", ["status", "prediction"]), strict=True
    ):
        kept = in_sample(people["row"].to_numpy(), manifest.rows, SAMPLED_ROWS, 0)
        kept &= (outcomes["status"] != "excluded").to_numpy()
        parts.append((people.filter(kept), outcomes["prediction"].filter(kept).drop_nulls()))
    frame, scores = pl.concat(x for x, _ in parts), pl.concat([x for _, x in parts])
    read = [x for x in run.columns if x not in manifest.links.computed]
    columns = {f"input {x}": (context.names.feature(x), frame[manifest.columns[x]]) for x in read}
    hide_below = manifest.settings.report.hide_below
    named = ({"score": ("The score", scores)} | columns).items()
    return {key: _sketch(label, x, hide_below) for key, (label, x) in named if len(x)}


def _sketch(label: str, column: pl.Series, hide_below: int) -> Sketch:
    sketch, known = Sketch(label, len(column), column.null_count()), column.drop_nulls()
    if column.dtype == pl.String:
        counts = known.alias("level").value_counts().sort("count", "level", descending=True)
        levels = counts.filter(pl.col("count") >= hide_below).head(MOST_LEVELS)
        return sketch._replace(levels=dict(levels.iter_rows()))
    shares = (np.arange(QUANTILES) + 0.5) / QUANTILES
    values = np.quantile(known.to_numpy(), shares, method="nearest").tolist() if len(known) else []
    return sketch._replace(quantiles=values)
