"""Writes audit files and runs them, for the other tests."""

import json
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import tomlkit

from recourse_engine.places import as_path
from recourse_engine.run.execute.stages import run_task
from recourse_engine.run.opening import open_job
from recourse_engine.run.progress import Progress
from recourse_engine.run.request import make_request
from recourse_engine.run.summarise.merging import compute_summary
from recourse_engine.store.summary_files import summary_frames

ROOT = Path(__file__).parent.parent
COMMAND = str(Path(sys.executable).with_name("recourse-audit"))
TABLES = ("outcomes", "changes", "people", "what_if", "summary")


def write_audit(path, settings):
    """A key whose value is None is left out."""
    plain = json.loads(json.dumps(settings, default=str))
    given = {key: value for key, value in plain.items() if value is not None}
    path.write_text(tomlkit.dumps(given), encoding="utf-8")
    return path


class Solved:
    """The main solve alone, which is much quicker than a run with its reports."""

    def __init__(self, audit, out, model=None, solver=None):
        with open_job(make_request(audit, None, solver, model, 1), out) as job:
            job.solve(
                lambda tasks: (run_task(t) for t in tasks if t.stage != "what_if"), Progress()
            )
        self.run = job.run
        self.manifest, notices = job.run.manifest, job.run.manifest.notices
        self.warnings, self.codes = "\n".join(map(str, notices)), {x.code for x in notices}
        self.checked_plans = job.with_plans_checked().plans_with_library
        self.outcomes = pl.concat(job.run.parts("outcomes"))
        self.changes = pl.concat(job.run.parts("changes"))

    def equals(self, other):
        return self.outcomes.equals(other.outcomes) and self.changes.equals(other.changes)


def summarised(audit, out):
    """The summary of a whole run, without the time that its documents take."""
    with open_job(make_request(audit, None, None, None, 1), out) as job:
        job.solve(lambda tasks: map(run_task, tasks), Progress())
    return compute_summary(job.run)


def frame_of(summary, name):
    return summary_frames(summary)[f"summary/{name}.parquet"]


def tables_of(folder):
    """Every table of a run, whatever its partitions."""
    paths = {name: sorted((as_path(folder) / name).glob("*.parquet")) for name in TABLES}
    summary = {path.stem: pl.read_parquet(path.read_bytes()) for path in paths.pop("summary")}
    assert summary and all(paths.values())
    return summary | {
        name: pl.concat(pl.read_parquet(path.read_bytes()) for path in parts)
        for name, parts in paths.items()
    }


def differing_tables(first, second):
    first, second = tables_of(first), tables_of(second)
    return [name for name in first | second if not first[name].equals(second[name])]


def command(*arguments, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def wait_for(condition, seconds=120):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
