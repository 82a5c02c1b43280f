"""What harder audits cost, each against unlinked.toml in the same run.

    python benchmarks/hard_cases.py [--wide FOLDER]

FOLDER is where wide_model.py wrote its model of 100 features.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from recourse_engine.solve.status import Status
from recourse_engine.store.stored_run import StoredRun
from workload import UNLINKED, Timed, Workload

WIDE_ROWS = 1000


def with_narrow_target(demo: Workload, low: float, high: float) -> Workload:
    """The demo's model read as a regressor of its own score."""
    decision = replace(demo.run.manifest.decision, link="identity", target=(low, high))
    run = StoredRun(demo.run.folder, demo.run.manifest.model_copy(update={"decision": decision}))
    vars(run)["model"] = demo.run.model
    return replace(demo, run=run)


def cases(demo: Workload, wide: Path | None) -> Iterator[tuple[str, Timed]]:
    policy = demo.run.manifest.policy
    unbounded = tuple(replace(rule, low=None, high=None) for rule in policy.rules)
    yield "no ranges", demo.solve("search", policy=replace(policy, rules=unbounded))
    either_way = tuple(replace(rule, direction="any") for rule in unbounded)
    yield "no ranges or directions", demo.solve("search", policy=replace(policy, rules=either_way))
    for rule in ("features", "bins"):
        five = replace(policy, count=5, alternatives=rule)
        yield f"five plans, other {rule}", demo.solve("search", policy=five)
    for width in (0.1, 0.01):
        narrow = with_narrow_target(demo, 0.2, 0.2 + width)
        yield f"score within {width}", narrow.solve("search", np.arange(3000))
    for name in ("wide-capped", "wide") if wide else ():
        yield name, Workload.load(wide / f"{name}.toml").solve("search", np.arange(WIDE_ROWS))


def describe(name: str, timed: Timed, base: Timed) -> str:
    none = (timed.solution.status == Status.infeasible).sum()
    return (
        f"{name:28}{timed.seconds_per_row * 1e3:8.2f} ms a row "
        f"{timed.seconds_per_row / base.seconds_per_row:7.1f} × unlinked  "
        f"{timed.proven:8.2%} of {len(timed.refused):,} proven, {none:,} with no recourse"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wide", type=Path)
    options, demo = parser.parse_args(), Workload.load(UNLINKED)
    base = demo.solve("search")
    print(describe("unlinked", base, base))
    for name, timed in cases(demo, options.wide):
        print(describe(name, timed, base))


if __name__ == "__main__":
    main()
