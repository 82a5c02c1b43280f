"""The rules that can leave a person with no way back, and how each is lifted."""

from dataclasses import dataclass, replace
from enum import StrEnum, auto

from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy, Rule


class Kind(StrEnum):
    knock_out = auto()
    constraint = auto()
    range = auto()
    fixed = auto()
    cap = auto()


@dataclass(frozen=True)
class Barrier:
    kind: Kind
    name: str
    """Of the knock-out, the constraint or the feature."""
    lever: Rule | None = None
    """The feature's rule once the barrier is lifted."""

    @property
    def rule(self) -> str:
        return self.name + ".range" * (self.kind == Kind.range)

    def lifted(self, judge: Judge, policy: Policy) -> tuple[Judge, Policy]:
        links, rules = judge.links, {rule.feature: rule for rule in policy.rules}
        if self.kind == Kind.knock_out:
            kept = _without(links.knock_outs, self.name)
            links = replace(links, require=tuple(kept.values()), require_names=tuple(kept))
        elif self.kind == Kind.constraint:
            links = replace(links, constraints=_without(links.constraints, self.name))
        elif self.lever:
            rules[self.name] = self.lever
        judge = judge if links is judge.links else replace(judge, links=links)
        read = (x for x in judge.model.index if x in rules and x in judge.inputs | judge.linked)
        cap = None if self.kind == Kind.cap else policy.max_changes
        return judge, replace(policy, rules=tuple(map(rules.__getitem__, read)), max_changes=cap)


def _without(formulas: dict[str, str], name: str) -> dict[str, str]:
    return {key: text for key, text in formulas.items() if key != name}
