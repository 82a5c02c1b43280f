"""Which solver takes a policy."""

from typing import Literal

from recourse_engine.model.additive import Model
from recourse_engine.policy.policy import Policy

SolverName = Literal["search", "milp"]


def route_of(model: Model, policy: Policy, asked: SolverName) -> SolverName:
    """The search bounds pairs only. With no lever there is no program to build."""
    levers = {model.index[name] for name in policy.features}
    if any(len(levers.intersection(term.features)) > 2 for term in model.terms):
        return "milp"
    return asked if levers else "search"
