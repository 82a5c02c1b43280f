"""Checks every input and resolves every default, before anything is solved."""

import platform
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from recourse_engine import limits
from recourse_engine.audit_file import policies
from recourse_engine.build import source_digest
from recourse_engine.errors import Problems
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.number_rule import linked_step_problems
from recourse_engine.policy.policy import Policy
from recourse_engine.policy.reference import Reference
from recourse_engine.population import attributes, dataset, survey
from recourse_engine.population.facts import facts_of
from recourse_engine.population.sources import DATE, Source
from recourse_engine.run import agreement
from recourse_engine.run.inputs import Checked
from recourse_engine.run.profiling import (
    blank_record_warnings,
    formula_warnings,
    gap_warnings,
    make_profile,
)
from recourse_engine.run.request import Request
from recourse_engine.solve.route import route_of
from recourse_engine.solve.variables import Variables
from recourse_engine.store.folder import MODEL_COPY
from recourse_engine.store.manifest import Inputs, Manifest
from recourse_engine.store.row_tables import stored_names

LIBRARIES = ("recourse-audit", "numpy", "scipy", "polars", "numba", "pulp", "highspy", "prefect")
PARTITIONS_WANTED = 32
LEAST_PARTITION_ROWS, MOST_PARTITION_ROWS = 4_000, 50_000


def prepare(request: Request, scratch: Path) -> tuple[Manifest, dict[str, bytes]]:
    """Returns the run's manifest, and its copies of the models. CSV is staged in `scratch`."""
    checked = Checked.start(request)
    problems = checked.problems
    specs: list[attributes.AttributeSpec] = []
    controls: list[attributes.AttributeSpec] = []
    with problems.collect():
        checked.read_models()
    with problems.collect():
        checked.data = checked.open_data("data", scratch)
    with problems.collect():
        checked.reference = checked.open_data("reference", scratch)
    model = checked.lay_out()
    if model and checked.data:
        with problems.collect():
            checked.survey_data(model)
    if model and checked.reference:
        with problems.collect():
            checked.survey_reference(model)
    if checked.data:
        checked.check_ids()
        specs, controls = attributes.find_attributes(
            checked.data, checked.audit, model, problems, checked.warnings
        )
    problems.raise_any()
    assert model and checked.decision  # or a problem would have been raised
    checked.check_orders()
    judge = checked.judge(model, checked.decision)
    return _manifest(checked, judge, specs, controls), checked.copies


def check_ahead(request: Request) -> None:
    """Finds the faults of a run that is still to come. Data named by date need not exist yet."""
    checked = Checked.start(request)
    audit = checked.audit
    models = f"{audit.model} {audit.plans.other_models} {audit.what_if.other_models}"
    if DATE not in f"{request.data or audit.data} {audit.reference} {models}":
        with TemporaryDirectory() as scratch:
            prepare(request, Path(scratch))
        return
    if DATE not in models:
        with checked.problems.collect():
            checked.read_models()
        checked.lay_out()
    checked.problems.raise_any()


def _reference(checked: Checked, judge: Judge) -> Reference:
    """A computed column is in no file."""
    known, links = checked.as_known(judge.model), judge.links
    sources = checked.reference or checked.data
    stored = dataset.reference_of(sources, known, checked.data)
    laid_out = dataset.reference_of(sources, judge.model.by_name, checked.data)

    def column(name: str) -> np.ndarray:
        if name in links.one_hot:
            return judge.formulas.present_level(name, laid_out.column)
        if (start := links.starts.get(name)) is None:
            return stored.column(name)
        return known[name].level_codes([start]) if isinstance(start, str) else np.array([start])

    return replace(stored, column=column)


def _policies(checked: Checked, judge: Judge) -> tuple[Policy, dict[str, Policy]]:
    audit, reference, problems = checked.audit, _reference(checked, judge), Problems()
    levers = {
        n: f for n, f in checked.as_known(judge.model).items() if n in judge.inputs | judge.linked
    }

    def resolved(rules: policies.RuleSet) -> Policy:
        policy = rules.resolve(levers, reference)
        stepped = [rule for rule in policy.rules if rule.feature in judge.linked | judge.sloped]
        limits.require_at_most(
            len(stepped), limits.LINKED_LEVERS, "levers that formulas or slopes read"
        )
        for rule in (rule for rule in stepped if rule.kind == "number"):
            if rule.feature in judge.linked:
                problems.extend(linked_step_problems(rule, rules.features[rule.feature]))
            elif rule.grid.float32 and not rule.grid.step:
                problems.append(
                    f"features.{rule.feature}: its column holds 32-bit floats, in which a plan "
                    "that moves just far enough can't be saved. Give it a step, such as 0.01."
                )
        return policy

    policy = resolved(policies.main_rules(audit))
    asked = audit.scenarios if audit.what_if.scenarios else {}
    scenarios = {
        name: resolved(policies.scenario_rules(audit, each)) for name, each in asked.items()
    }
    problems.raise_any()
    checked.warnings += survey.idle_rule_warnings(policy, reference)
    for name in (name for name, _ in policies.levers(audit) if name not in levers):
        checked.warnings.append(
            f"No term of the model and no formula uses {name!r}, so no plan changes it."
        )
    if not policy.rules:
        checked.warnings.append("No feature may change, so no refused person has recourse.")
    return policy, scenarios


def _manifest(
    checked: Checked,
    judge: Judge,
    specs: list[attributes.AttributeSpec],
    controls: list[attributes.AttributeSpec],
) -> Manifest:
    audit, (policy, scenarios) = checked.audit, _policies(checked, judge)
    for warnings in (gap_warnings, formula_warnings):
        checked.warnings += warnings(judge, checked.surveys[0], audit.population.max_invalid)
    _require_agreement(checked, judge)
    rows, readable = sum(source.rows for source in checked.data), checked.readable(judge.model)
    usual = min(max(-(-rows // PARTITIONS_WANTED), LEAST_PARTITION_ROWS), MOST_PARTITION_ROWS)
    columns = [*judge.model.stored(checked.layout), *filter(None, [audit.id])]
    columns += [column for spec in (*specs, *controls) for column in spec.columns]
    profile = make_profile(judge, policy, checked.surveys, readable)
    checked.warnings += blank_record_warnings(judge, checked.surveys[0], profile)
    return Manifest(
        versions={"python": platform.python_version(), "build": source_digest()}
        | {name: version(name) for name in LIBRARIES},
        started=now(),
        inputs=_inputs(checked),
        settings=audit,
        decision=judge.decision,
        policy=policy,
        scenarios=scenarios,
        links=checked.links,
        layout=checked.layout,
        profile=profile,
        scales={rule.feature: rule.scale for rule in policy.rules if rule.kind == "number"},
        attributes=specs,
        controls=controls,
        columns=stored_names(columns, [fact.name for fact in facts_of(audit.population)]),
        id_type=None if audit.id is None else _id_type(checked.data, audit.id),
        rows=rows,
        partition_rows=audit.search.partition_rows or usual,
        warnings=list(dict.fromkeys(checked.warnings)),
        readable=readable,
        route=route_of(Variables(judge, policy), audit.search.solver),
    )


def _require_agreement(checked: Checked, judge: Judge) -> None:
    survey, column = checked.surveys[0], checked.audit.scores
    for model, fitted in checked.fitted:
        agreement.require_librarys_scores(model.beside(judge.model), fitted, survey)
    if column is not None:
        agreement.require_lenders_scores(judge, survey, column)


def _inputs(checked: Checked) -> Inputs:
    data, reference = dataset.hashed(checked.data), dataset.hashed(checked.reference)
    dataset.require_unchanged([*data, *reference])
    copies = {name: sha256(content).hexdigest() for name, content in checked.copies.items()}
    places: dict[Any, str] = {key: str(path) for key, path in checked.places.items()}
    return Inputs(
        model=checked.model_files[MODEL_COPY],
        model_copy_sha256=copies.pop(MODEL_COPY),
        other_models={name: checked.model_files[name] for name in copies},
        other_copies=copies,
        data=data,
        reference=reference,
        places=places,
    )


def _id_type(sources: Sequence[Source], name: str) -> Any:
    kinds = [source.schema[name] for source in sources if source.rows]
    fits = all(
        kind.is_integer() and str(kind) not in ("UInt64", "Int128", "UInt128") for kind in kinds
    )
    return "Int64" if fits else "String"


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
