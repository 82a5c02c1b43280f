"""What may be set for one person: corrected values, and limits on their plans."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from recourse_engine import words
from recourse_engine.errors import InputError, suggestion
from recourse_engine.policy.lever import DIFFICULTY_FACTORS, FIXED_DIFFICULTY
from recourse_engine.policy.policy import Policy, Rule
from recourse_engine.report.person.plan import Value
from recourse_engine.report.wording.names import Names
from recourse_engine.store.stored_run import StoredRun

DIFFICULTIES = {
    1: "very easy",
    2: "easy",
    3: "as usual",
    4: "hard",
    5: "very hard",
    6: "impossible",
}


@dataclass(frozen=True)
class Limit:
    """On one lever. It never allows what the audit's own rule doesn't."""

    difficulty: int = 3
    low: float | None = None
    high: float | None = None
    barred: tuple[str, ...] = ()

    def on(self, rule: Rule) -> Rule:
        weight = rule.weight * DIFFICULTY_FACTORS[self.difficulty]
        if rule.kind == "level":
            costs = {level: x for level, x in rule.costs.items() if level not in self.barred}
            return replace(rule, weight=weight, costs=costs)
        low = max((x for x in (rule.low, self.low) if x is not None), default=None)
        high = min((x for x in (rule.high, self.high) if x is not None), default=None)
        return replace(rule, weight=weight, low=low, high=high)

    def leaves_nothing_of(self, rule: Rule) -> bool:
        if self.difficulty == FIXED_DIFFICULTY:
            return True
        if (limited := self.on(rule)).kind == "level":
            return not limited.costs
        return limited.stored_range[0] > limited.stored_range[1]


@dataclass(frozen=True)
class Edits:
    values: Mapping[str, Value] = field(default_factory=dict)
    limits: Mapping[str, Limit] = field(default_factory=dict)
    max_changes: int | None = None
    count: int | None = None

    def on(self, policy: Policy) -> Policy:
        pairs = ((self.limits.get(rule.feature, Limit()), rule) for rule in policy.rules)
        return replace(
            policy,
            rules=tuple(
                limit.on(rule) for limit, rule in pairs if not limit.leaves_nothing_of(rule)
            ),
            max_changes=self.max_changes or policy.max_changes,
            count=max(self.count or 1, policy.count),
        )

    def limits_in_words(self, names: Names) -> Iterator[str]:
        for name, limit in self.limits.items():
            parts = [f"is {DIFFICULTIES[limit.difficulty]} to change"] * (limit.difficulty != 3)
            for side, end in (("least", limit.low), ("most", limit.high)):
                parts += [] if end is None else [f"may become at {side} {names.value(name, end)}"]
            if barred := words.joined((names.level(name, x) for x in limit.barred), "or"):
                parts.append(f"may not become {barred}")
            if parts:
                yield words.capital(f"{names.feature(name)} {words.joined(parts)}")
        if self.max_changes:
            yield f"A plan has at most {words.counted(self.max_changes, 'change')}"


def fixing(run: StoredRun, name: str) -> Limit:
    levers = run.manifest.policy.features
    if name in run.judge.moved_by(levers):
        raise InputError(f"{name} is no lever: it follows from others. Fix those instead.")
    if name not in run.columns:
        raise InputError(f"The audit has no lever {name!r}. {suggestion(name, levers)}")
    return Limit(FIXED_DIFFICULTY)
