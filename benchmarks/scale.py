"""How time and memory grow with rows, and how time falls with workers.

    python benchmarks/scale.py [AUDIT.toml] [--rows 2000000] [--direct]

Runs the real command on one Parquet file of distinct people: the audit's own, drawn again with
each numeric input nudged. Memory is the peak of all processes together (PSS).
"""

import argparse
import json
import sys
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl
import psutil

from workload import UNLINKED, Workload

COMMAND = Path(sys.executable).with_name("recourse-audit")
MANY_VALUES = 50


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    solve: float
    what_if: float


def more_people(workload: Workload, rows: int) -> pl.DataFrame:
    manifest, random = workload.run.manifest, np.random.default_rng(0)
    real = pl.read_parquet([source.path for source in manifest.inputs.data])
    people = real.sample(rows, with_replacement=True, seed=0)
    for name, feature in workload.run.model.inputs.items():
        if feature.levels is None and real[name].n_unique() > MANY_VALUES:
            nudge = random.normal(0, 0.02, rows) * real[name].std()
            nudged = (people[name] + nudge).clip(real[name].min(), real[name].max())
            people = people.with_columns(nudged.cast(real[name].dtype))
    assert people.select(*workload.run.model.inputs).is_unique().mean() > 0.999
    if manifest.settings.id is None:
        return people
    return people.with_columns(pl.int_range(rows).alias(manifest.settings.id))


def memory_of(process: psutil.Process) -> int:
    with suppress(psutil.NoSuchProcess):
        return sum(member.memory_full_info().pss for member in (process, *process.children(True)))
    return 0


def measure(audit: Path, data: Path, workers: int, flags: list[str]) -> Measured:
    with TemporaryDirectory() as out:
        arguments = ["run", audit, "--data", data, "--out", out, "--workers", str(workers), *flags]
        start, peak = time.perf_counter(), 0
        process = psutil.Popen([COMMAND, *arguments], stdout=DEVNULL, stderr=DEVNULL)
        while process.poll() is None:
            peak = max(peak, memory_of(process))
            time.sleep(0.25)
        seconds = time.perf_counter() - start
        if process.returncode:
            sys.exit(f"The run on {data.name} failed.")
        manifest = json.loads(Path(out, "manifest.json").read_bytes())
    measured = Measured(
        seconds, peak / 1e6, manifest["solve_cpu_seconds"], manifest["what_if_cpu_seconds"]
    )
    print(
        f"{data.stem:>9} rows, {workers} workers: {measured.seconds:6.1f} s, "
        f"{measured.megabytes:5.0f} MB; "
        f"CPU in the solve {measured.solve:.1f} s, in what-if solves {measured.what_if:.1f} s"
    )
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audit", nargs="?", type=Path, default=UNLINKED)
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--direct", action="store_true")
    options = parser.parse_args()
    workload, flags = Workload.load(options.audit), ["--direct"] * options.direct
    with TemporaryDirectory() as scratch:
        sizes = (options.rows // 1000, options.rows // 10, options.rows)
        tiny, few, many = paths = [Path(scratch, f"{size}.parquet") for size in sizes]
        for size, path in zip(sizes, paths, strict=True):
            more_people(workload, size).write_parquet(path)
        measure(options.audit, tiny, 2, flags)  # compiles, and makes Prefect's database
        small, large = (measure(options.audit, data, 2, flags) for data in (few, many))
        alone = measure(options.audit, many, 1, flags)
    time_grows, memory_grows = large.seconds / small.seconds, large.megabytes / small.megabytes
    print(f"Ten times the rows: {time_grows:.1f} × the time, {memory_grows:.2f} × the memory")
    print(f"Two workers are {alone.seconds / large.seconds:.2f} × as fast as one")
    solves = alone.solve + alone.what_if
    print(f"With one, all else takes {(alone.seconds - solves) / solves:.2f} × the solves' time")
    print(f"What-if solves take {alone.what_if / alone.seconds:.0%} of that run")


if __name__ == "__main__":
    main()
