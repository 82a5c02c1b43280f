"""What stands in the way of a person with no recourse."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from recourse_engine.commands.cases.building import Cases, Worked
from recourse_engine.policy.barriers import Barrier, Kind
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.report.person.case import Case, Obstacles, Weight
from recourse_engine.report.wording.rules import barrier_name
from recourse_engine.solve.variables import Variables
from recourse_engine.store.stored_run import StoredRun

MOST_WEIGHTS = 5


def with_obstacles(cases: Cases, worked: Worked) -> Case:
    *_, case = looking_for_obstacles(cases, worked)
    return case


def looking_for_obstacles(cases: Cases, worked: Worked) -> Iterator[Case]:
    """Yields before each solve, so that a caller can give up. The last case has them."""
    run, (case, record, policy) = cases.run, worked
    yield case
    if case.status != "infeasible":
        return
    person, barriers, is_proven = run.people(record), list[str](), True
    for name, judge, lifted in _lifted(cases, policy):
        is_free = is_known = judge.approves(person)
        if not is_free[0]:
            is_free, is_known = run.quick_solver(lifted, judge).has_plan(person)
        barriers, is_proven = barriers + [name] * bool(is_free[0]), is_proven and bool(is_known[0])
        yield case
    has_best = not Variables(run.judge, policy).needs_full_decision
    best = cases.solver(policy).best_score(person[0]) if has_best else None
    yield replace(case, obstacles=Obstacles(barriers, is_proven, _weights(run, worked), best))


def _lifted(cases: Cases, policy: Policy) -> Iterator[tuple[str, Judge, Policy]]:
    run, own = cases.run, cases.run.manifest.policy
    if replace(policy, count=own.count) != own:
        yield "the limits that were set for them", run.judge, own
    links = run.judge.links
    barriers = [Barrier(Kind.knock_out, name) for name in links.knock_outs]
    barriers += [Barrier(Kind.constraint, name) for name in links.constraints]
    barriers += [Barrier(Kind.cap, "max_changes")] * policy.is_capped
    # A lever that is ruled out for this person stays so.
    ruled_out = {*own.features} - {*policy.features}
    barriers += [x for x in run.manifest.barriers if x.lever and x.name not in ruled_out]
    for barrier in barriers:
        name = barrier_name(barrier.kind, barrier.rule, cases.account.names, policy)
        yield name, *barrier.lifted(run.judge, policy)


def _weights(run: StoredRun, worked: Worked) -> list[Weight]:
    person, fixed = run.people(worked.record), run.judge.fixed_under(worked.policy.features)
    (effects,) = run.attribution.pulls(run.attribution.scores(person), fixed)
    (side,), _ = run.judge.edges(person, run.model.score(person))
    return [
        Weight(
            fixed[at],
            worked.record.get_column(run.manifest.columns[fixed[at]])[0],
            float(effects[at]),
        )
        for at in np.argsort(side * effects, kind="stable")[:MOST_WEIGHTS]
        if side * effects[at] < 0
    ]
