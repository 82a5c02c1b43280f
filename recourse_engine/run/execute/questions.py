"""What a sample of the people is solved again for: fixed features, scenarios and barriers."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.policy.policy import Policy
from recourse_engine.run.sampling import in_sample
from recourse_engine.solve.solver import Solver
from recourse_engine.solve.status import Status
from recourse_engine.store.manifest import Manifest
from recourse_engine.store.row_tables import FREED
from recourse_engine.store.stored_run import StoredRun, status_codes

BARRIERS_A_LIMIT = 10
"""So many barriers together get one person's limit."""


class Sample(NamedTuple):
    wanted: int
    for_barriers: int
    refused: int

    @classmethod
    def of(cls, manifest: Manifest, refused: int = 0) -> "Sample":
        return cls(manifest.what_if_sample, manifest.barrier_sample, refused)

    def people(self, run: StoredRun, partition: int) -> tuple[pl.DataFrame, np.ndarray]:
        """With their statuses. The approved are drawn at the same rate as the refused."""
        outcomes = run.part("outcomes", partition, ["row", "status"])
        rows, status = outcomes["row"].to_numpy(), status_codes(outcomes)
        chosen = in_sample(rows, self.refused, self.wanted, run.manifest.settings.seed)
        chosen &= counted_as(Count.audited, status)
        return run.part("people", partition).filter(chosen), status[chosen]


class Question(NamedTuple):
    """A fixed feature or a scenario, with its policy and the people to solve under it."""

    fixed: str | None
    scenario: str | None
    policy: Policy
    people: pl.DataFrame


def what_if_questions(run: StoredRun, partition: int, sample: Sample) -> Iterator[Question]:
    manifest, (people, status) = run.manifest, sample.people(run, partition)
    if manifest.settings.what_if.dependence:
        plans = run.part("changes", partition, ["row", "plan", "feature"]).filter(plan=0)
        solved = people.filter(status == Status.optimal)
        for feature in manifest.policy.features:
            # A cheapest plan that doesn't use the feature is still the cheapest without it.
            users = solved["row"].is_in(plans.filter(feature=feature)["row"].implode())
            yield Question(feature, None, manifest.policy.with_fixed(feature), solved.filter(users))
    for name, scenario in manifest.scenarios.items():
        is_refused = status != Status.approved
        if name in manifest.terms:
            is_refused |= ~run.judge_under(name).approves(run.people(people))
        yield Question(None, name, scenario, people.filter(is_refused))


def lift_barriers(
    run: StoredRun, partition: int, sample: Sample, solvers: dict[object, Solver]
) -> pl.DataFrame:
    """A line for each person with no recourse whom a lifted barrier frees, or might."""
    records, status = sample._replace(wanted=sample.for_barriers).people(run, partition)
    records, frames = records.filter(status == Status.infeasible), [FREED.to_frame()]
    people, limit = run.people(records), run.manifest.settings.search.quick_limit
    for at, barrier in enumerate(run.manifest.barriers if len(people) else ()):
        if (key := ("barrier", at)) not in solvers:
            judge, policy = barrier.lifted(run.judge, run.manifest.policy)
            solvers[key] = run.solver(policy, judge=judge).within(-(-limit // BARRIERS_A_LIMIT))
        is_free = solvers[key].judge.approves(people)
        is_known, still = np.ones(len(people), bool), np.flatnonzero(~is_free)
        is_free[still], is_known[still] = solvers[key].has_plan(np.asfortranarray(people[still]))
        lines = pl.DataFrame({"row": records["row"], "proven": is_known}).filter(
            is_free | ~is_known
        )
        names = {"kind": pl.lit(barrier.kind.value), "rule": pl.lit(barrier.rule)}
        frames.append(lines.with_columns(**names).select(*FREED))
    return pl.concat(frames).sort("row", maintain_order=True)
