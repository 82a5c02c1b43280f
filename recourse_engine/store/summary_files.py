"""Stores a run's whole summary under `summary/`, and loads it again."""

import json
from dataclasses import asdict
from functools import partial
from typing import Any

import polars as pl

from recourse_engine.analysis.groups import OVERALL, Group, Pool, Split
from recourse_engine.analysis.metrics import COUNTS, ODDS, Metric, metrics_of
from recourse_engine.analysis.rows import Row
from recourse_engine.analysis.summary import Summary
from recourse_engine.analysis.tables import Keys, TableSpec, catalogue
from recourse_engine.disclosure.gate import Gate
from recourse_engine.disclosure.pooling import SMALL_GROUPS
from recourse_engine.errors import InputError
from recourse_engine.notices import Notice
from recourse_engine.store.folder import SUMMARY_JSON, parquet_bytes
from recourse_engine.store.manifest import Manifest
from recourse_engine.store.migrations.summaries import index_from, with_todays_columns
from recourse_engine.store.stored_run import StoredRun

WHOLE, POOLED, INDEX = "summary/", "summary/pooled/", "summary/index.json"
DIGEST = "summary/digest.json"


def metrics_in(manifest: Manifest, any_approved: bool) -> list[Metric]:
    settings, measure = manifest.settings, manifest.policy.measure
    has = bool(settings.population.recorded), bool(manifest.links.require)
    return metrics_of(settings.statistics, measure, any_approved, *has)


def summary_frames(summary: Summary) -> dict[str, pl.DataFrame]:
    """By the names of their files."""
    return {
        f"{folder}{spec.name}.parquet": spec.frame(each.table(kind))
        for folder, each in ((WHOLE, summary), (POOLED, summary.pooled))
        for kind, spec in catalogue().items()
        if each
    }


def summary_files(summary: Summary) -> dict[str, bytes]:
    pooled = summary.pooled
    index = {
        "attributes": list(map(Split.record, summary.splits)),
        "pooled_attributes": pooled and list(map(Split.record, pooled.splits)),
        "pools": [[*g.attributes, *g.levels, *x] for g, x in (pooled or summary).pools.items()],
        "metrics": [metric.name for metric in summary.metrics],
        "solved_again": summary.solved_again,
        "notices": list(map(asdict, summary.notices)),
    }
    files = {name: parquet_bytes(frame) for name, frame in summary_frames(summary).items()}
    return files | {INDEX: json.dumps(index, indent=1).encode()}


def load_json(run: StoredRun, name: str) -> dict[str, Any]:
    try:
        return dict(json.loads((run.folder / name).read_bytes()))
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise InputError(f"{run.folder / name} is missing or damaged.") from error


def stored_table(run: StoredRun, spec: TableSpec[Any, Any], folder: str = WHOLE) -> pl.DataFrame:
    """Empty if the release that made the run had no such table."""
    name = f"{folder}{spec.name}.parquet"
    return run.parquet(name) if name in run.manifest.outputs else spec.frame()


def load_summary(run: StoredRun) -> Summary:
    """Each table is read when it is first used."""
    if run.manifest.is_summary_current:
        index = load_json(run, INDEX)
    else:
        index = index_from(load_json(run, SUMMARY_JSON), SMALL_GROUPS)
    metrics = [x for x in metrics_in(run.manifest, True) if x.name in index["metrics"]]
    notices = [Notice(**x | {"rows": tuple(x["rows"])}) for x in index["notices"]]

    def summary(folder: str, records: list[dict[str, Any]], **more: Any) -> Summary:
        splits, groups = _splits(records)
        keys = Keys(groups, {metric.name: metric for metric in (*COUNTS.values(), ODDS, *metrics)})
        read = partial(_rows, run, folder, keys)
        return Summary(read, splits, metrics, index["solved_again"], notices, **more)

    pools = {Group.of(name, level): Pool(*pool) for name, level, *pool in index["pools"]}
    pooled = summary(POOLED, index["pooled_attributes"], pools=pools) if pools else None
    return summary(WHOLE, index["attributes"], pooled=pooled)


def gate_of(run: StoredRun, summary: Summary | None = None) -> Gate:
    return Gate(summary or load_summary(run), run.manifest.settings.report.hide_below)


def _splits(records: list[dict[str, Any]]) -> tuple[list[Split], dict[tuple[str, str], Group]]:
    splits, named = [], {(OVERALL.attribute, OVERALL.label): OVERALL}
    for record in records:
        attributes = tuple(record["parts"])
        groups = {x: Group(attributes, tuple(levels)) for x, levels in record["groups"].items()}
        named |= {(record["attribute"], label): group for label, group in groups.items()}
        reference = groups[record["reference"]]
        splits.append(Split(attributes, tuple(groups.values()), reference, record["estimated"]))
    return splits, named


def _rows(run: StoredRun, folder: str, keys: Keys, kind: type[Row]) -> list[Row]:
    spec = catalogue()[kind]
    frame, empty = stored_table(run, spec, folder), spec.frame()
    if frame.schema != empty.schema:
        frame = with_todays_columns(frame, empty, run.parquet(f"{folder}groups.parquet"))
    try:
        return spec.rows(frame, keys)
    except (KeyError, ValueError) as error:
        raise InputError(f"{run.folder / folder / spec.name}.parquet is damaged.") from error
