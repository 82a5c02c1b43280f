"""Holds one person's stored plans against those that brute force found."""

import numpy as np
import pytest

from oracle import key


def plans_of(solved, row):
    by_plan = solved.changes.filter(row=row).partition_by("plan")
    return [
        ({c["feature"]: c["new_level"] or c["new_number"] for c in plan.to_dicts()}, plan["cost"])
        for plan in by_plan
    ]


def is_plan(candidates, plan):
    same = np.ones(len(candidates), bool)
    for name, values in candidates.items():
        new = plan.get(name)
        same &= [
            x is not None and key(x) == new if isinstance(new, str) else x == new for x in values
        ]
    return same


def is_alternative(oracle, candidates, earlier):
    if oracle.audit["plans"].get("alternatives") != "bins":
        return ~candidates[list(earlier)].notna().all(axis=1).to_numpy()
    differs = np.ones(len(candidates), bool)
    for name, new in earlier.items():
        used = oracle.main_bin(name, new)
        other = [x for x in set(candidates[name]) if x is None or oracle.main_bin(name, x) != used]
        differs &= [x in other for x in candidates[name]]
    return differs


def check_person(oracle, row, solved, candidates, costs):
    outcome, plans = solved.outcomes.row(row, named=True), plans_of(solved, row)
    assert outcome["status"] == ("optimal" if len(costs) else "infeasible")
    assert outcome["plans_proven"]
    assert outcome["cost"] == (pytest.approx(costs.min(), 1e-7) if len(costs) else None)
    for plan, parts in plans:
        assert parts.sum() == pytest.approx(costs.min(), 1e-7)
        near = np.isclose(costs, parts.sum(), rtol=1e-7)
        assert is_plan(candidates[near], plan).any(), "not an allowed plan that wins at this cost"
        still_open = is_alternative(oracle, candidates, plan)
        candidates, costs = candidates[still_open], costs[still_open]
    assert len(plans) == oracle.audit["plans"].get("count", 1) or not len(costs)
