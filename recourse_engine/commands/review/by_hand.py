"""Plans that a caseworker makes by hand, and the score along one lever."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from recourse_engine import words
from recourse_engine.commands.cases.building import Cases, Worked
from recourse_engine.commands.cases.corrections import differences, with_values
from recourse_engine.policy.number_rule import NumberRule
from recourse_engine.policy.policy import Rule, change_costs
from recourse_engine.report.person.case import Plan
from recourse_engine.report.person.plan import Change, Value

POINTS, SCALES_EACH_WAY = 101, 5


class Trial(NamedTuple):
    plan: Plan
    is_approved: bool
    objections: list[str]
    """Why the rules don't allow it."""

    @property
    def wins(self) -> bool:
        return self.is_approved and not self.objections


def trial(cases: Cases, worked: Worked, moves: Mapping[str, Value]) -> Trial:
    run, (_, record, policy) = cases.run, worked
    old, new = run.people(record), run.people(with_values(run, record, moves))
    after, rules, changes = run.judge.after(old, new), {x.feature: x for x in policy.rules}, []
    for name, value in moves.items():
        if (was := record.get_column(run.manifest.columns[name])[0]) != value:
            changes.append(Change(name, was, value, _cost(cases, rules.get(name), old, new)))
    effects = [x for x in differences(run, new, after) if x.feature not in run.judge.links.unnamed]
    cost = sum(change.cost or 0.0 for change in changes)
    (standing,) = cases.standings(old, new, after)
    plan = Plan(cost, changes, effects, standing, np.concatenate([old, after]))
    is_approved = bool(run.judge.approves(after)[0])
    objections = list(_objections(cases, worked, plan, old, new))
    if (
        is_approved
        and changes
        and not objections
        and not cases.solver(policy).holds(old, new)[0][0]
    ):
        objections.append("It lacks the safety margin that the audit asks of a plan.")
    return Trial(plan, is_approved, objections)


def _cost(cases: Cases, rule: Rule | None, old: np.ndarray, new: np.ndarray) -> float:
    if rule is None or math.isnan(new[0, (at := cases.run.model.index[rule.feature])]):
        return math.inf
    was, now = (x[:, at] for x in (old, new))
    now = rule.grid.column.meant(now) if rule.kind == "number" else now
    return float(change_costs(rule, cases.run.model.features[at], was, now)[0])


def _objections(
    cases: Cases, worked: Worked, plan: Plan, old: np.ndarray, new: np.ndarray
) -> Iterator[str]:
    names, cap = cases.account.names, worked.policy.max_changes
    for change in (change for change in plan.changes if change.cost == math.inf):
        label, value = names.feature(change.feature), names.value(change.feature, change.new)
        yield f"The rules don't let {label} become {value}."
    if cap and len(plan.changes) > cap:
        yield f"A plan may have at most {words.counted(cap, 'change')}."
    for check, (fails,) in cases.run.judge.failures(old, new, ("constraint",)):
        if fails:
            yield f"It breaks the rule “{check.name}”."


class Course(NamedTuple):
    """Along one lever, with the other moves kept."""

    values: list[Value]
    predictions: np.ndarray
    thresholds: np.ndarray
    wins: np.ndarray
    at: int
    """The place nearest to the lever's value."""


def course(cases: Cases, worked: Worked, moves: Mapping[str, Value], rule: Rule) -> Course | None:
    """None where the person has no value to move from."""
    run, at = cases.run, cases.run.model.index[rule.feature]
    old, new = (run.people(with_values(run, worked.record, x)) for x in ({}, moves))
    feature, start = run.model.features[at], old[:, at]
    if math.isnan(start[0]):
        return None
    if rule.kind == "number":
        coded = _amounts(rule, start, run.manifest.profile.ranges.get(rule.feature))
        values: list[Value] = coded.tolist()
    else:
        present = worked.record.get_column(run.manifest.columns[rule.feature])[0]
        values = list(dict.fromkeys([present, *rule.costs]))
        coded = np.append(start, feature.level_codes([str(x) for x in values[1:]]))
    is_allowed = np.isfinite(change_costs(rule, feature, np.repeat(start, len(coded)), coded))
    places = np.flatnonzero(is_allowed | (coded == start))
    olds, news = (np.asfortranarray(np.repeat(x, len(places), axis=0)) for x in (old, new))
    news[:, at] = coded[places]
    predictions = run.judge.decision.prediction(run.model.score(run.judge.after(olds, news)))
    return Course(
        [values[place] for place in places],
        predictions,
        run.judge.thresholds(olds, news),
        run.judge.accepts(olds, news, worked.policy.margin),
        int(np.nan_to_num(np.abs(coded[places] - new[0, at])).argmin()),
    )


def _amounts(rule: NumberRule, start: np.ndarray, seen: tuple[float, float] | None) -> np.ndarray:
    """Over the lever's range, or where that is open, over the data's."""
    (floor,), (ceiling,) = rule.reach(start)
    usual = seen or start[0] + SCALES_EACH_WAY * rule.scale * np.array([-1, 1])
    low, high = max(floor, rule.stored_range[0]), min(ceiling, rule.stored_range[1])
    low, high = (
        low if math.isfinite(low) else min(usual[0], start[0]),
        high if math.isfinite(high) else max(usual[1], start[0]),
    )
    if math.isnan(floor) or low > high:
        return start
    snapped = rule.grid.at_least(np.linspace(low, high, POINTS))
    return np.unique(np.append(snapped[rule.grid.stored(snapped) != start[0]], start))
