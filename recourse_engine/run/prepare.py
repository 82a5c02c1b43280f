"""Checks every input and resolves every default, before anything is solved."""

import hashlib
import os
import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

from recourse_engine.audit_file import policies
from recourse_engine.audit_file.reading import Location, read_audit_file
from recourse_engine.audit_file.sections import AuditFile, SolverName
from recourse_engine.build import source_digest
from recourse_engine.errors import InputError, Problems
from recourse_engine.model.additive import Model
from recourse_engine.model.decision import Decision
from recourse_engine.model.load import json_of_fitted, parse_model, read_model_file
from recourse_engine.policy.level_rule import order_warnings
from recourse_engine.policy.policy import Policy
from recourse_engine.population import attributes, dataset, survey
from recourse_engine.population.sources import DATE, Source, locate
from recourse_engine.population.values import Readable
from recourse_engine.solve.route import route_of
from recourse_engine.store.manifest import Inputs, Manifest
from recourse_engine.store.row_tables import stored_names

LIBRARIES = ("recourse-audit", "numpy", "scipy", "polars", "numba", "pulp", "highspy", "prefect")
PARTITIONS_WANTED = 32
LEAST_PARTITION_ROWS, MOST_PARTITION_ROWS = 4_000, 50_000


@dataclass(frozen=True)
class Request:
    """An audit file, and what the caller puts in place of its settings."""

    audit: Path
    data: Path | None = None
    solver: SolverName | None = None
    model: Any = None
    workers: int | None = None
    day: date = field(default_factory=date.today)
    """What `{date}` stands for."""


def make_request(audit: Any, data: Any, solver: Any, model: Any, workers: int | None) -> Request:
    """From a caller's own arguments."""
    problems = Problems()
    if solver not in (None, *get_args(SolverName)):
        problems.append(f"The solver must be 'search' or 'milp', not {solver!r}.")
    if workers is not None and not (isinstance(workers, int) and workers >= 1):
        problems.append(f"The number of workers must be 1 or more, not {workers!r}.")
    if not isinstance(data, str | os.PathLike | None):
        problems.append(f"data must be a path, not a {type(data).__name__}. Save it as Parquet.")
    if isinstance(model, str | os.PathLike):
        problems.append("model must be a fitted EBM. A model file is named in the audit file.")
    problems.raise_any()
    return Request(Path(audit), None if data is None else Path(data), solver, model, workers)


@dataclass
class _Checked:
    """What has been read so far. A part that is faulty stays None."""

    audit: AuditFile
    problems: Problems
    warnings: list[str] = field(default_factory=list)
    places: dict[Any, Path] = field(default_factory=dict)
    content: bytes = b""
    model_file_sha256: str = ""
    readable: dict[str, Readable] = field(default_factory=dict)
    model: Model | None = None
    decision: Decision | None = None
    data: list[Source] = field(default_factory=list)
    reference: list[Source] = field(default_factory=list)


def prepare(request: Request, scratch: Path) -> tuple[Manifest, bytes]:
    """Returns the coming run's manifest, and the model as JSON. CSV is staged in `scratch`."""
    problems = Problems()
    audit, faulty = read_audit_file(request.audit, problems)
    if request.solver:
        search = audit.search.model_copy(update={"solver": request.solver})
        audit = audit.model_copy(update={"search": search})
    checked = _Checked(audit, problems, places=_places(request, audit))
    for key, given in (("model", request.model), ("data", request.data)):
        if key not in checked.places and given is None and (key,) not in faulty:
            problems.append(f"The audit file doesn't name its {key}.")
    with problems.collect():
        _read_model(checked, request.model, faulty)
    with problems.collect():
        _open_data(checked, scratch)
    with problems.collect():
        _open_reference(checked, scratch)
    problems.extend(attributes.setting_problems(audit.groups, audit.id))
    specs = []
    if checked.data:
        specs = attributes.find_attributes(
            checked.data, checked.audit, checked.model, problems, checked.warnings
        )
    problems.raise_any()
    return _manifest(checked, specs), checked.content


def check_ahead(request: Request) -> None:
    """Finds the faults of a run that is still to come. Data named by date need not exist yet."""
    problems = Problems()
    audit, faulty = read_audit_file(request.audit, problems)
    if DATE not in f"{request.data or audit.data} {audit.reference} {audit.model}":
        with TemporaryDirectory() as scratch:
            prepare(request, Path(scratch))
        return
    checked = _Checked(audit, problems, places=_places(request, audit))
    if DATE not in str(audit.model):
        with problems.collect():
            _read_model(checked, None, faulty)
    problems.extend(attributes.setting_problems(audit.groups, audit.id))
    problems.raise_any()


def _places(request: Request, audit: AuditFile) -> dict[str, Path]:
    written = {
        "model": audit.model if request.model is None else None,
        "data": audit.data,
        "reference": audit.reference,
    }
    places = {
        key: locate(request.audit.parent, path, request.day)
        for key, path in written.items()
        if path
    }
    return places | (
        {"data": locate(Path.cwd(), str(request.data), request.day)} if request.data else {}
    )


def _read_model(checked: _Checked, fitted: Any, faulty: set[Location]) -> None:
    if fitted is not None:
        checked.content = json_of_fitted(fitted)
    elif "model" in checked.places:
        read = read_model_file(checked.places["model"], checked.audit.trust_pickle)
        checked.content, checked.model_file_sha256 = read
    else:
        return
    model = checked.model = parse_model(checked.content).with_offset(checked.audit.offset)
    audit = checked.audit = policies.with_model_defaults(checked.audit, model)
    if not any(place[0] == "decision" for place in faulty):
        with checked.problems.collect():
            checked.decision = policies.make_decision(model, audit.decision)
    checked.problems.extend(policies.all_rule_problems(audit, model, checked.decision))
    for name, settings in audit.features.items():
        if name in model.index and name not in model.inputs and not settings.is_fixed:
            checked.warnings.append(f"No term of the model uses {name!r}, so no plan changes it.")
    for name, settings in policies.levers(audit):
        if name in model.inputs and model.feature(name).ordered:
            checked.warnings += order_warnings(model.feature(name), settings)
    checked.readable = _readable(audit, model)


def _readable(audit: AuditFile, model: Model) -> dict[str, Readable]:
    """A fixed feature is scored rightly at any size. Only a lever's size reaches a cost."""
    readable = {}
    for name, settings in policies.levers(audit):
        if name in model.inputs and model.feature(name).levels is None:
            codes = tuple(settings.special or ())
            readable[name] = Readable(model.feature(name).absurd_size, codes, is_lever=True)
    if audit.offset is not None:
        readable[audit.offset] = Readable(model.largest_offset, is_needed=True)
    return readable


def _open_data(checked: _Checked, scratch: Path) -> None:
    if "data" not in checked.places:
        return
    audit, problems, warnings = checked.audit, checked.problems, checked.warnings
    features = list(checked.model.inputs.values()) if checked.model else []
    columns, numeric = attributes.group_columns(audit.groups)
    columns += [feature.name for feature in features] + ([audit.id] if audit.id else [])
    numeric += [feature.name for feature in features if feature.levels is None]
    if not columns:
        return
    data = checked.data = dataset.open_sources(
        checked.places["data"], "data", columns, numeric, audit.csv, scratch, warnings
    )
    found = survey.Survey(data, problems, warnings)
    found.read(dataset.check_features(data, features, problems), checked.readable)
    if not problems:
        found.require_mostly_valid(audit.population.max_invalid)
    if audit.id and dataset.has_column(data, audit.id, "the id", problems) and not problems:
        warnings += survey.id_warnings(data, audit.id)


def _open_reference(checked: _Checked, scratch: Path) -> None:
    if "reference" not in checked.places or checked.model is None:
        return
    audit, problems = checked.audit, checked.problems
    changing = dict(policies.levers(audit))
    features = [feature for name, feature in checked.model.inputs.items() if name in changing]
    numeric = [feature.name for feature in features if feature.levels is None]
    sources = checked.reference = dataset.open_sources(
        checked.places["reference"],
        "reference",
        checked.model.inputs,
        numeric,
        audit.csv,
        scratch,
        checked.warnings,
    )
    if not any(source.rows for source in sources):
        raise InputError("The reference data has no rows, so it gives no scales.")
    found = survey.Survey(sources, problems)
    found.read(dataset.check_features(sources, features, problems), checked.readable)
    checked.warnings += [f"In the reference data, {warning}" for warning in found.warnings]


def _policies(checked: _Checked, model: Model) -> tuple[Policy, dict[str, Policy]]:
    audit = checked.audit
    reference = dataset.reference_of(checked.reference or checked.data, model.inputs, checked.data)
    policy = policies.main_rules(audit).resolve(model, reference)
    checked.warnings += survey.idle_rule_warnings(policy, reference)
    if not policy.rules:
        checked.warnings.append("No feature may change, so no refused person has recourse.")
    scenarios = audit.scenarios if audit.what_if.scenarios else {}
    return policy, {
        name: policies.scenario_rules(audit, scenario).resolve(model, reference)
        for name, scenario in scenarios.items()
    }


def _manifest(checked: _Checked, specs: list[attributes.AttributeSpec]) -> Manifest:
    audit, model, decision = checked.audit, checked.model, checked.decision
    assert model is not None and decision is not None  # or a problem would have been raised
    policy, scenarios = _policies(checked, model)
    rows = sum(source.rows for source in checked.data)
    usual = min(max(-(-rows // PARTITIONS_WANTED), LEAST_PARTITION_ROWS), MOST_PARTITION_ROWS)
    columns = [*model.inputs, *(column for spec in specs for column in spec.columns)]
    return Manifest(
        versions={"python": platform.python_version(), "build": source_digest()}
        | {name: version(name) for name in LIBRARIES},
        started=now(),
        inputs=_inputs(checked),
        settings=audit,
        decision=decision,
        policy=policy,
        scenarios=scenarios,
        scales={rule.feature: rule.scale for rule in policy.rules if rule.kind == "number"},
        attributes=specs,
        columns=stored_names(columns + ([audit.id] if audit.id else [])),
        id_type=None if audit.id is None else _id_type(checked.data, audit.id),
        rows=rows,
        partition_rows=audit.search.partition_rows or usual,
        warnings=list(dict.fromkeys(checked.warnings)),
        readable=checked.readable,
        route=route_of(model, policy, audit.search.solver),
    )


def _id_type(sources: Sequence[Source], name: str) -> Any:
    kinds = [source.schema[name] for source in sources if source.rows]
    fits = all(
        kind.is_integer() and str(kind) not in ("UInt64", "Int128", "UInt128") for kind in kinds
    )
    return "Int64" if fits else "String"


def _inputs(checked: _Checked) -> Inputs:
    digest, place = hashlib.sha256(checked.content).hexdigest(), checked.places.get("model")
    model = Source("", "a fitted EBM", digest)
    if place is not None:
        model = Source(str(place.resolve()), place.name, checked.model_file_sha256)
    data, reference = dataset.hashed(checked.data), dataset.hashed(checked.reference)
    dataset.require_unchanged([*data, *reference])
    return Inputs(
        model=model,
        model_copy_sha256=digest,
        data=data,
        reference=reference,
        places={key: str(path) for key, path in checked.places.items() if key != "model"},
    )


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
