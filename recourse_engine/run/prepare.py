"""Checks every input and resolves every default, before anything is solved."""

import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recourse_engine.build import source_digest
from recourse_engine.policy.judge import Judge
from recourse_engine.population import attributes, dataset
from recourse_engine.population.facts import facts_of
from recourse_engine.population.sources import DATE, Each, Source
from recourse_engine.run import agreement
from recourse_engine.run.inputs import Checked
from recourse_engine.run.profiling import (
    blank_record_warnings,
    formula_warnings,
    gap_warnings,
    make_profile,
)
from recourse_engine.run.request import Request
from recourse_engine.run.resolving import resolve_policies
from recourse_engine.solve.route import route_of
from recourse_engine.solve.variables import Variables
from recourse_engine.store.folder import MODEL_COPY
from recourse_engine.store.manifest import Inputs, Manifest
from recourse_engine.store.row_tables import stored_names

LIBRARIES = ("recourse-audit", "numpy", "scipy", "polars", "numba", "pulp", "highspy", "prefect")
PARTITIONS_WANTED = 32
ROWS_FOR_WORKERS = 300_000
"""With fewer, starting the workers would take longer than the check."""
LEAST_PARTITION_ROWS, MOST_PARTITION_ROWS = 4_000, 50_000


def prepare(request: Request, scratch: Path, each: Each = map) -> tuple[Manifest, dict[str, bytes]]:
    """Returns the run's manifest, and its copies of the models.

    CSV and tables from Python are staged in `scratch`. `each` reads the columns of large data.
    """
    checked = Checked.start(request)
    problems = checked.problems
    specs: list[attributes.AttributeSpec] = []
    controls: list[attributes.AttributeSpec] = []
    checked.save_tables(scratch)
    with problems.collect():
        checked.read_models()
    with problems.collect():
        checked.data = checked.open_data("data", scratch)
    with problems.collect():
        checked.reference = checked.open_data("reference", scratch)
    if sum(source.rows for source in (*checked.data, *checked.reference)) >= ROWS_FOR_WORKERS:
        checked.each = each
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
            checked.data, checked.audit, model, problems, checked.warnings, checked.each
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


def _manifest(
    checked: Checked,
    judge: Judge,
    specs: list[attributes.AttributeSpec],
    controls: list[attributes.AttributeSpec],
) -> Manifest:
    audit, (policy, scenarios) = checked.audit, resolve_policies(checked, judge)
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
    data, reference = (
        list(checked.each(dataset.hashed, s)) for s in (checked.data, checked.reference)
    )
    dataset.require_unchanged([*data, *reference])
    copies = {name: sha256(content).hexdigest() for name, content in checked.copies.items()}
    places: dict[Any, str] = {
        key: str(path) for key, path in checked.places.items() if key not in checked.passed
    }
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
