"""Checks every input and resolves every default, before anything is solved."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from recourse_engine.audit_file import policies
from recourse_engine.build import source_digest
from recourse_engine.errors import Unfollowable
from recourse_engine.model.heads import Called
from recourse_engine.notices import Agreement, Notice, require_accepted
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.level_rule import order_notices
from recourse_engine.population import attributes, dataset
from recourse_engine.population.facts import find_factors
from recourse_engine.population.files.finding import DATE
from recourse_engine.population.files.sources import Each, Source
from recourse_engine.population.survey import Survey
from recourse_engine.run.pacing import partition_rows
from recourse_engine.run.prepare import doubts, profiling, surveying
from recourse_engine.run.prepare.agreement import against_lenders_scores
from recourse_engine.run.prepare.inputs import Checked
from recourse_engine.run.prepare.library_check import Library
from recourse_engine.run.prepare.resolving import resolve_rules
from recourse_engine.run.request import Request
from recourse_engine.solve.route import route_of
from recourse_engine.solve.variables import Variables
from recourse_engine.store.folder import MODEL_COPY
from recourse_engine.store.manifest import Inputs, Manifest
from recourse_engine.store.row_tables import stored_names

LIBRARIES = ("recourse-audit", "numpy", "scipy", "polars", "numba", "pulp", "highspy", "prefect")
ROWS_FOR_WORKERS = 300_000
"""With fewer, starting the workers would take longer than the check."""


class Prepared(NamedTuple):
    manifest: Manifest
    copies: dict[str, bytes]
    """Of the models."""
    libraries: list[Library]
    """The fitted objects, to which the plans will be put."""
    people: np.ndarray
    """A sample of those who are audited."""


def prepare(request: Request, scratch: Path, each: Each = map) -> Prepared:
    """CSV and tables from Python are staged in `scratch`. `each` reads large data."""
    try:
        return _prepare(request, scratch, each)
    except Unfollowable:
        if request.must_be_called:
            raise
        why = "Its predictions differ from those of what was learnt from it."
        return _prepare(replace(request, must_be_called=why), scratch, each)


def _prepare(request: Request, scratch: Path, each: Each) -> Prepared:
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
    if sum(source.rows for source in (*checked.data, *checked.reference)) >= ROWS_FOR_WORKERS:
        checked.each = each
    model = checked.lay_out()
    if model:
        surveying.check_columns(checked, model)
    if checked.data:
        if checked.audit.id:
            dataset.has_column(checked.data, checked.audit.id, "the id", problems)
        specs, controls = attributes.find_attributes(
            checked.data, checked.audit, model, problems, checked.notices, checked.each
        )
    problems.raise_any()
    assert model and checked.decision  # or a problem would have been raised
    judge = checked.judge(model, checked.decision)
    checked.factors = find_factors(checked.data, checked.audit, model, problems)
    surveys = surveying.survey(checked, judge)
    problems.raise_any()
    libraries = [
        Library.of(ours.beside(model), fitted, surveys.data) for ours, fitted in checked.fitted
    ]
    people = surveys.data.people(judge.model)
    judge.formulas.fill_in(people)
    manifest = _manifest(checked, judge, surveys, people, libraries, specs, controls)
    return Prepared(manifest, checked.copies, libraries, people)


def check_ahead(request: Request) -> bool:
    """Finds the faults of a run that is still to come. Returns whether an input is named by date.

    Such an input need not exist yet.
    """
    checked = Checked.start(request)
    audit = checked.audit
    models = f"{audit.model} {audit.plans.other_models} {audit.what_if.other_models}"
    if DATE not in f"{request.data or audit.data} {audit.reference} {models}":
        with TemporaryDirectory() as scratch:
            prepare(request, Path(scratch))
        return False
    if DATE not in models:
        with checked.problems.collect():
            checked.read_models()
        checked.lay_out()
    checked.problems.raise_any()
    return True


def _manifest(
    checked: Checked,
    judge: Judge,
    surveys: surveying.Surveys,
    people: np.ndarray,
    libraries: list[Library],
    specs: list[attributes.AttributeSpec],
    controls: list[attributes.AttributeSpec],
) -> Manifest:
    audit, facts = checked.audit, checked.noted
    policy, scenarios, terms, barriers = resolve_rules(checked, judge, surveys.reference, people)
    checked.notices += _doubts(checked, judge, people, surveys.data)
    rows, readable = sum(source.rows for source in checked.data), checked.readable(judge.model)
    columns = [*judge.model.stored(checked.layout), *filter(None, [audit.id])]
    columns += [column for spec in (*specs, *controls) for column in spec.columns]
    profile = profiling.make_profile(judge, policy, people, surveys, audit.reasons.against)
    checked.notices += profiling.blank_records(judge, people, profile)
    agreement, notices = _agreement(checked, judge, people, surveys.data, libraries)
    require_accepted(notices, audit.accept)
    return Manifest(
        versions={"python": platform.python_version(), "build": source_digest()}
        | {name: version(name) for name in LIBRARIES},
        started=now(),
        day=checked.request.day.isoformat(),
        inputs=_inputs(checked),
        settings=audit,
        decision=judge.decision,
        policy=policy,
        scenarios=scenarios,
        terms=terms,
        barriers=barriers,
        factors=checked.factors,
        links=checked.links,
        layout=checked.layout,
        profile=profile,
        scales={rule.feature: rule.scale for rule in policy.rules if rule.kind == "number"},
        attributes=specs,
        controls=controls,
        columns=stored_names(columns, [fact.name for fact in facts]),
        id_type=None if audit.id is None else _id_type(checked.data, audit.id),
        rows=rows,
        partition_rows=audit.search.partition_rows or partition_rows(rows),
        notices=notices,
        agreement=agreement,
        readable=readable,
        needs_pickle=any(isinstance(model.head, Called) for model in checked.models),
        route=route_of(Variables(judge, policy), audit.search.solver),
    )


def _doubts(checked: Checked, judge: Judge, people: np.ndarray, survey: Survey) -> Iterator[Notice]:
    yield from profiling.formula_notices(judge, people, survey)
    yield from doubts.saturation(judge.model, people)
    yield from doubts.raw_codes(judge, people, checked.unsaid[0])
    yield from doubts.unreachable_cutoff(judge, len(people))
    if checked.unsaid[0].may_be_sparse:
        yield from doubts.sparse_fitting(judge.model, people)
    for fact in (fact for fact in checked.noted if fact.true_for):
        yield from doubts.reversed_side(judge, people, fact, survey)
    for name, settings in policies.levers(checked.audit):
        if (feature := checked.models[0].inputs.get(name)) and feature.ordered:
            yield from order_notices(feature, settings)


def _agreement(
    checked: Checked, judge: Judge, people: np.ndarray, survey: Survey, libraries: list[Library]
) -> tuple[Agreement, list[Notice]]:
    """And all the notices, of which the lender's own scores may settle some."""
    tried = [library.check_people(people, survey.rows) for library in libraries]
    notices, scored = list(dict.fromkeys(checked.notices)), 0
    if checked.audit.scores is not None:
        scored, doubt = against_lenders_scores(judge, people, survey, checked.audit.scores)
        if doubt:
            notices, scored = [doubt, *notices], 0
        elif scored >= 0.99 * len(people):  # or the doubted rows may be those with no score
            notices = [
                x.grave_if(x.is_grave and x.code not in doubts.SETTLED_BY_SCORES) for x in notices
            ]
    return Agreement(tried[0] if checked.is_fitted else 0, scored), notices


def _inputs(checked: Checked) -> Inputs:
    data, reference = (
        list(checked.each(dataset.hashed, s)) for s in (checked.data, checked.reference)
    )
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
