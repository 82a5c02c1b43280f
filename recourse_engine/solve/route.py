"""Which solver takes a policy."""

from typing import Literal

from recourse_engine.solve.variables import Variables

SolverName = Literal["search", "milp"]
Route = Literal["search", "milp", "enumeration"]


def route_of(variables: Variables, asked: SolverName) -> Route:
    """The search bounds pairs only, and the integer program has no linked rules."""
    scored = set(variables.scored)
    joins_three = any(len(scored.intersection(t.features)) > 2 for t in variables.model.terms)
    if not variables.policy.rules or (asked == "search" and not joins_three):
        return "search"
    return "enumeration" if variables.is_linked else "milp"
