"""Screens and surveys the data and the reference data, and notes the doubts that they raise."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from recourse_engine.audit_file import policies
from recourse_engine.errors import InputError
from recourse_engine.model.model import Model
from recourse_engine.notices import Notice
from recourse_engine.policy.judge import Judge
from recourse_engine.population import dataset
from recourse_engine.population.facts import facts_of
from recourse_engine.population.ids import id_notices
from recourse_engine.population.screening import Screen, Screened
from recourse_engine.population.signs import Signs
from recourse_engine.population.survey import Asked, Survey
from recourse_engine.run.prepare.doubts import never_missing_in_ebm
from recourse_engine.run.prepare.inputs import Checked


class Surveys(NamedTuple):
    data: Survey
    reference: Survey
    """The same, unless the audit names reference data."""


def check_columns(checked: Checked, model: Model) -> None:
    """Their names and types, which reads no value."""
    audit, problems, inputs = checked.audit, checked.problems, checked.models[0].inputs
    if checked.data:
        features = list(map(model.feature, _read_columns(checked, model)))
        dataset.check_features(checked.data, features, inputs, problems)
        roles = {fact.column: dataset.RULE_INPUT for fact in facts_of(audit.population)}
        roles |= dict.fromkeys(audit.groups.factors, "named in groups.factors")
        roles |= {audit.scores: "named by scores"} if audit.scores else {}
        for name, role in roles.items():
            dataset.has_column(checked.data, name, role, problems)
    if checked.reference:
        levers = dict(policies.levers(audit))
        dummies = (x for name in levers for x in checked.links.one_hot.get(name, {}).values())
        needed = [x for x in _read_columns(checked, model) if x in {*levers, *dummies}]
        dataset.check_features(
            checked.reference, list(map(model.feature, needed)), inputs, problems
        )


def _read_columns(checked: Checked, model: Model) -> list[str]:
    return [name for name in model.stored(checked.layout) if name not in checked.links.computed]


def survey(checked: Checked, judge: Judge) -> Surveys:
    audit, model = checked.audit, judge.model
    if not any(source.rows for source in checked.data):
        raise InputError("The data has no rows, so there is nobody to audit.")
    shares = {name: list(columns.values()) for name, columns in audit.groups.probabilities.items()}
    names, facts = _read_columns(checked, model), facts_of(audit.population)
    screen = Screen(judge, names, checked.readable(model), facts, shares)
    data = _survey(checked, judge, Screened.of(checked.data, screen, checked.each))
    usual = _survey_of_reference(checked, judge)
    checked.notices += _signs(checked, judge, data, usual, data.columns)
    for fact in facts:
        checked.problems.extend(fact.problems(checked.data, data.data.included))
    if not checked.problems:
        data.data.require_mostly_valid(audit.population.max_invalid, checked.notices)
    if audit.id:
        checked.notices += id_notices(data.data, audit.id)
    return Surveys(data, usual or data)


def _survey_of_reference(checked: Checked, judge: Judge) -> Survey | None:
    """None where that is the data itself. Of other reference data, every row counts once."""
    if [source.path for source in checked.reference] in ([], [x.path for x in checked.data]):
        return None
    if not any(source.rows for source in checked.reference):
        raise InputError("The reference data has no rows, so it gives no scales.")
    found = _survey(checked, judge, Screened.whole(checked.reference))
    for notice in _signs(checked, judge, found, None, dict(policies.levers(checked.audit))):
        checked.notices.append(
            replace(notice, sentence=f"In the reference data: {notice.sentence}")
        )
    return found


def _survey(checked: Checked, judge: Judge, data: Screened) -> Survey:
    model, known = judge.model, checked.models[0].inputs
    present = dataset.Probe(data.sources, ()).readable
    names = filter(present.__contains__, _read_columns(checked, model))
    asked = [Asked(model.feature(x), judge.links.type_of(x), known.get(x)) for x in names]
    return Survey.of(data, asked, checked.each)


def _signs(
    checked: Checked, judge: Judge, found: Survey, usual: Survey | None, names: Collection[str]
) -> Iterator[Notice]:
    inputs, levers = checked.models[0].inputs, dict(policies.levers(checked.audit))
    never = checked.unsaid[0].never_missing | never_missing_in_ebm(checked.models[0])
    for name in (name for name in found.columns if name in names):
        signs = Signs(
            checked.models[0].as_fitted(name) if name in inputs else judge.model.feature(name),
            judge.links.type_of(name),
            found.columns[name],
            found.data.sources[0],
            name in inputs,
            name in levers or name in judge.decision_columns,
            replace(checked.unsaid[0], never_missing=never),
            usual.columns.get(name) if usual else None,
        )
        with checked.problems.collect():
            yield from signs.notices()
