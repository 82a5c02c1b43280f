"""How soon `review` opens a person, answers an edit, and how much memory it takes.

python benchmarks/review.py RUN [RUN ...]
"""

import subprocess
import sys
import time
from pathlib import Path

import httpx
import numpy as np
import psutil

from recourse_engine.commands.review.form import field_of
from recourse_engine.store.stored_run import StoredRun

PEOPLE = 30


def edits(run: StoredRun, rng: np.random.Generator) -> list[dict[str, str]]:
    """Each changes the rules, so none finds its solver ready."""
    lever = str(rng.choice(run.manifest.policy.features))
    effort, along = field_of(run, "effort", lever), {"along": field_of(run, "try", lever)}
    return [along | edit for edit in ({effort: "4"}, {effort: "6"}, {"cap": "2"})]


def measure(folder: str) -> str:
    run, rng, times = StoredRun.finished(folder), np.random.default_rng(0), []
    last = run.part("outcomes", run.manifest.partitions[-1]).filter(status="optimal")
    key = run.manifest.columns.get(run.manifest.settings.id or "", "row")
    command, start = Path(sys.executable).with_name("recourse-audit"), time.perf_counter()
    with subprocess.Popen([command, "review", folder], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        client = httpx.Client(
            base_url=server.stdout.readline().strip(), trust_env=False, timeout=120
        )
        client.get("", params={"id": last[key][-1]}).raise_for_status()
        client.get(f"person-{last['row'][-1]}").raise_for_status()
        opened = time.perf_counter() - start
        for partition in rng.choice(run.manifest.partitions, PEOPLE).tolist():
            outcomes = run.part("outcomes", partition)
            row = rng.choice(outcomes.filter(outcomes["status"] != "approved")["row"])
            client.post(f"person-{row}/update").raise_for_status()
            for edit in edits(run, rng):
                start = time.perf_counter()
                client.post(f"person-{row}/update", data=edit).raise_for_status()
                times.append(1000 * (time.perf_counter() - start))
        memory = psutil.Process(server.pid).memory_info().rss / 1e6
        server.terminate()
    return (
        f"{run.manifest.rows:,} people: the last is open {opened:.1f} s after the start. An "
        f"edit takes {np.median(times):.0f} ms, and at most {max(times):.0f}. {memory:.0f} MB."
    )


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        print(measure(folder))
