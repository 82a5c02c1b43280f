"""How time and memory grow with rows, and how time falls with workers.

    python benchmarks/scale.py [AUDIT.toml] [--rows 10000000] [--direct] [--once]

Runs the real command on Parquet files of a million distinct people each: the audit's own, drawn
again with each numeric input nudged. Memory is the peak PSS. `--once` makes only the largest run.
"""

import argparse
import json
import sys
import time
from collections import Counter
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
MANY_VALUES, ROWS_A_FILE = 50, 1_000_000


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    drivers_megabytes: float


def more_people(workload: Workload, rows: int, start: int = 0) -> pl.DataFrame:
    manifest, random = workload.run.manifest, np.random.default_rng(start)
    real = pl.read_parquet([source.path for source in manifest.inputs.data])
    people = real.sample(rows, with_replacement=True, seed=start)
    for name, feature in workload.run.model.inputs.items():
        if feature.levels is None and real[name].n_unique() > MANY_VALUES:
            nudge = random.normal(0, 0.02, rows) * real[name].std()
            nudged = (people[name] + nudge).clip(real[name].min(), real[name].max())
            people = people.with_columns(nudged.cast(real[name].dtype))
    assert people.select(*workload.run.model.inputs).is_unique().mean() > 0.999
    if manifest.settings.id is None:
        return people
    return people.with_columns(pl.int_range(start, start + rows).alias(manifest.settings.id))


def watch(process: psutil.Popen) -> tuple[Counter[str], dict[int, float]]:
    """The peaks of memory in bytes, and each process's CPU seconds."""
    peaks, seconds = Counter[str](), {}
    while process.poll() is None:
        with suppress(psutil.Error):
            members = [process, *process.children(True)]
            sizes = [member.memory_full_info().pss for member in members]
            peaks |= Counter(all=sum(sizes), driver=sizes[0])
            seconds |= {member.pid: sum(member.cpu_times()[:2]) for member in members}
        time.sleep(1)
    return peaks, seconds


def measure(audit: Path, data: Path, workers: int, flags: list[str]) -> Measured:
    with TemporaryDirectory() as out:
        arguments = ["run", audit, "--data", data, "--out", out, "--workers", str(workers), *flags]
        start = time.perf_counter()
        process = psutil.Popen([COMMAND, *arguments], stdout=DEVNULL, stderr=DEVNULL)
        peaks, cpu = watch(process)
        measured = Measured(time.perf_counter() - start, peaks["all"] / 1e6, peaks["driver"] / 1e6)
        if process.returncode:
            sys.exit(f"The run on {data.name} failed.")
        manifest = json.loads(Path(out, "manifest.json").read_bytes())
        stored = sum(file.stat().st_size for file in Path(out).rglob("*"))
    print(
        f"{data.stem:>9} rows, {workers} workers: {measured.seconds:.0f} s, "
        f"{measured.megabytes:.0f} MB, of which the driver {measured.drivers_megabytes:.0f}. "
        f"CPU {sum(cpu.values()):.0f} s: the driver {cpu[process.pid]:.0f}, "
        f"the solve {manifest['solve_cpu_seconds']:.0f}, "
        f"what-if solves and checks {manifest['what_if_cpu_seconds']:.0f}. "
        f"{stored / 1e6:.0f} MB stored",
        flush=True,
    )
    return measured


def write_people(workload: Workload, rows: int, scratch: str) -> Path:
    (folder := Path(scratch, str(rows))).mkdir()
    for start in range(0, rows, ROWS_A_FILE):
        people = more_people(workload, min(ROWS_A_FILE, rows - start), start)
        people.write_parquet(folder / f"{start:012}.parquet")
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audit", nargs="?", type=Path, default=UNLINKED)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--direct", action="store_true")
    parser.add_argument("--once", action="store_true")
    options = parser.parse_args()
    workload, flags = Workload.load(options.audit), ["--direct"] * options.direct
    workload.solve("search", np.arange(1))  # compiles
    with TemporaryDirectory() as scratch:
        many = write_people(workload, options.rows, scratch)
        large = measure(options.audit, many, 2, flags)
        if options.once:
            return
        small = measure(
            options.audit, write_people(workload, options.rows // 10, scratch), 2, flags
        )
        alone = measure(options.audit, many, 1, flags)
    grows = large.drivers_megabytes / small.drivers_megabytes
    print(
        f"Ten times the rows: {large.seconds / small.seconds:.1f} × the time, {grows:.2f} "
        f"× the driver's memory"
    )
    print(f"Two workers are {alone.seconds / large.seconds:.2f} × as fast as one")


if __name__ == "__main__":
    main()
