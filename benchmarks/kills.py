"""Kills a run at seeded moments, resumes it, and holds its tables to an unbroken run's.

python benchmarks/kills.py [AUDIT.toml] [--kills 50] [--direct] [--into s3://BUCKET/NEW]
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from recourse_engine.places import as_path
from scale import COMMAND
from workload import UNLINKED


def start(audit: Path, out: Path, flags: list[str]) -> subprocess.Popen:
    return subprocess.Popen(
        [COMMAND, "run", audit, "--out", str(out), *flags],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def results(folder: Path) -> dict[str, bytes]:
    """Byte for byte. The manifest and the reports hold the time of the run, so they differ."""
    paths = folder.rglob("*.parquet")
    return {str(path).removeprefix(str(folder)): path.read_bytes() for path in paths}


def stage_reached(folder: Path) -> str:
    signs = {
        "finished": "manifest.json",
        "writing the report": "summary/*",
        "asking what if": "what_if/*",
        "solving": "outcomes/*",
    }
    return next((stage for stage, sign in signs.items() if any(folder.glob(sign))), "starting")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audit", nargs="?", type=Path, default=UNLINKED)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--direct", action="store_true")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--into", help="in place of a temporary folder")
    options, stages, failures = parser.parse_args(), Counter(), 0
    moments = random.Random(options.seed)
    flags = ["--direct"] * options.direct
    with TemporaryDirectory() as scratch:
        into = as_path(options.into or scratch)
        for name in ("warm-up", "unbroken"):
            began = time.perf_counter()
            if start(options.audit, into / name, flags).wait():
                sys.exit("The unbroken run failed.")
        seconds, expected = time.perf_counter() - began, results(into / "unbroken")
        for kill in range(options.kills):
            out, moment = into / str(kill), moments.uniform(0, seconds)
            process = start(options.audit, out, flags)
            time.sleep(moment)
            # In turn the parent alone, as when memory runs out, and its whole group.
            (os.kill if kill % 2 else os.killpg)(process.pid, signal.SIGKILL)
            process.wait()
            stages[stage := stage_reached(out)] += 1
            same = start(options.audit, out, flags).wait() == 0 and results(out) == expected
            failures += not same
            print(f"Killed at {moment:5.2f} s, {stage}: {'identical' if same else 'DIFFERENT'}")
    print(f"{options.kills - failures} of {options.kills} identical. Killed while: {dict(stages)}")
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
