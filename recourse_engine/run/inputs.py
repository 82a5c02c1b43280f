"""Reads and checks a run's models, data and rules. Each step goes on past the faults of others."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from recourse_engine.audit_file import columns, policies
from recourse_engine.audit_file.reading import Location, read_audit_file
from recourse_engine.audit_file.sections import AuditFile
from recourse_engine.errors import InputError, Problems
from recourse_engine.model.additive import Model
from recourse_engine.model.decision import Decision
from recourse_engine.model.feature import Feature
from recourse_engine.model.load import Known, load_fitted, parse_model, read_model_file
from recourse_engine.model.readers.fitted import Fitted
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.level_rule import order_warnings
from recourse_engine.policy.links import Formulas, Links
from recourse_engine.population import attributes, dataset, facts
from recourse_engine.population.sources import Each, Source, locate
from recourse_engine.population.survey import Survey, id_warnings
from recourse_engine.population.tables import save_table
from recourse_engine.population.values import Readable
from recourse_engine.run.request import Request
from recourse_engine.store.folder import MODEL_COPY, other_model_names


@dataclass
class Checked:
    """What has been read so far. A part that is faulty stays empty."""

    request: Request
    audit: AuditFile
    faulty: set[Location]
    problems: Problems
    warnings: list[str] = field(default_factory=list)
    copies: dict[str, bytes] = field(default_factory=dict)
    """Each model as JSON, by the name that it will have in the run's folder."""
    model_files: dict[str, Source] = field(default_factory=dict)
    models: list[Model] = field(default_factory=list)
    """As their files have them: the lender's, those that must agree, and those to measure by."""
    fitted: list[tuple[Model, Fitted]] = field(default_factory=list)
    decision: Decision | None = None
    data: list[Source] = field(default_factory=list)
    reference: list[Source] = field(default_factory=list)
    links: Links = field(default_factory=Links)
    layout: columns.Layout = field(default_factory=dict)
    surveys: list[Survey] = field(default_factory=list)
    passed: dict[str, Path] = field(default_factory=dict)
    """Where each table from Python was saved."""
    each: Each = map
    """Does the reading, in worker processes if there is much."""

    @classmethod
    def start(cls, request: Request) -> "Checked":
        problems = Problems()
        audit, faulty = read_audit_file(request.audit, problems)
        if request.solver:
            search = audit.search.model_copy(update={"solver": request.solver})
            audit = audit.model_copy(update={"search": search})
        for key, given in (
            ("model", request.model),
            ("data", request.data or request.tables.get("data")),
        ):
            if getattr(audit, key) is None and given is None and (key,) not in faulty:
                problems.append(f"The audit file doesn't name its {key}.")
        problems.extend(attributes.setting_problems(audit.groups, audit.id))
        return cls(request, audit, faulty, problems)

    def _place(self, path: str) -> Path:
        return locate(self.request.folder, path, self.request.day)

    @property
    def places(self) -> dict[str, Path]:
        written = {"data": self.audit.data, "reference": self.audit.reference}
        places = {key: self._place(path) for key, path in written.items() if path}
        for key, path in (("data", self.request.data), ("reference", self.request.reference)):
            if path:
                places[key] = locate(Path.cwd(), str(path), self.request.day)
        return places | self.passed

    def save_tables(self, scratch: Path) -> None:
        for what, table in self.request.tables.items():
            save_table(table, what, path := scratch / f"{what}-000000.parquet")
            self.passed[what] = path

    def read_models(self) -> None:
        if self.request.model is None and self.audit.model is None:
            return
        model = self._read_model(
            MODEL_COPY, None if self.request.model is not None else self.audit.model
        )
        self.audit = policies.with_model_defaults(self.audit, model)
        if not any(place[0] == "decision" for place in self.faulty):
            with self.problems.collect():
                self.decision = policies.make_decision(model, self.audit.decision)
        for name, path in other_model_names(self.audit).items():
            try:
                other = self._read_model(name, path)
                self.problems.extend(policies.mismatches(other, model, self.audit.decision, path))
            except InputError as error:
                self.problems.extend(f"other_models, {path}: {fault}" for fault in error.problems)

    def _read_model(self, name: str, path: str | None) -> Model:
        if path is None:
            loaded, place = load_fitted(self.request.model, self._known), None
        else:
            place = self._place(path)
            loaded = read_model_file(place, self.audit.trust_pickle, self._known)
        model = parse_model(loaded.content)
        self.models.append(model.with_offset(self.audit.offset))
        self.warnings += model.warnings
        self.copies[name] = loaded.content
        self.model_files[name] = (
            Source(str(place.resolve()), place.name, loaded.digest)
            if place
            else Source("", f"a fitted {model.kind}", loaded.digest)
        )
        if loaded.fitted:
            self.fitted.append((model, loaded.fitted))
        return self.models[-1]

    @cached_property
    def _known(self) -> Known:
        audit, place = self.audit, self.places.get("data")
        special = {name: keys.special for name, keys in audit.features.items() if keys.special}
        levels = {name: keys.named_levels for name, keys in audit.features.items()}
        named = [*audit.features, *audit.derived, *columns.links_of(audit, None).dummies]
        return Known((place and dataset.typed_columns(place)) or set(named), special, levels)

    def open_data(self, what: str, scratch: Path) -> list[Source]:
        links, audit = columns.links_of(self.audit, None), self.audit
        inputs = {name: feature for model in self.models for name, feature in model.inputs.items()}
        named = [n for n in columns.named_columns(links, self.problems) if n not in links.computed]
        wanted = [*inputs, *named]
        numeric = [name for name in wanted if name not in inputs or inputs[name].levels is None]
        if what == "data":
            groups, shares = attributes.group_columns(audit.groups)
            amounts = list(filter(None, [audit.scores, audit.population.weight]))
            noted = [fact.column for fact in facts.facts_of(audit.population)]
            wanted = [*groups, *wanted, *amounts, *noted, *filter(None, [audit.id])]
            numeric = [*shares, *numeric, *amounts]
        if what not in self.places or not wanted:
            return []
        sources = dataset.open_sources(
            self.places[what], what, wanted, numeric, audit.csv, scratch, self.warnings
        )
        if what in self.passed:
            return [replace(sources[0], name=f"the table of {what}", is_passed=True)]
        return sources

    def lay_out(self) -> Model | None:
        """Returns the model with every column that the rules need, if the rules name sound ones."""
        if not self.models:
            return None
        probe = dataset.Probe(self.data, self.reference) if self.data else None
        inputs = [name for model in self.models for name in model.inputs]
        self.links = columns.links_of(self.audit, [*inputs, *probe.columns] if probe else None)
        problems = Problems(
            columns.link_problems(self.audit, self.links, inputs, probe.columns if probe else ())
        )
        columns.named_columns(self.links, problems)
        if not problems:
            self.layout = columns.Columns(
                self.audit, self.links, self.models, probe, problems, self.warnings
            ).find()
        model = self.models[0].with_columns(self.layout)
        if not problems:
            with problems.collect():
                Formulas(self.links, model.features, with_where=True)
            if problems:  # a faulty formula can't tell what its columns hold
                self.layout = {}
            problems.extend(
                policies.all_rule_problems(self.audit, self.as_known(model), self.decision)
            )
        self.problems.extend(problems)
        return model

    def as_known(self, model: Model) -> dict[str, Feature]:
        """A lever may move to the levels that the lender's model knows, and not to added ones."""
        return model.by_name | self.models[0].inputs

    def judge(self, model: Model, decision: Decision) -> Judge:
        others = self.models[1 : 1 + len(self.audit.plans.other_models)]
        return Judge(model, decision, self.links, tuple(other.beside(model) for other in others))

    def readable(self, model: Model) -> dict[str, Readable]:
        """A fixed feature is scored rightly at any size. Only a lever's size reaches a cost."""
        codes = {
            name: tuple(keys.special)
            for name, keys in columns.all_settings(self.audit)
            if keys.special
        }
        readable = {name: Readable(codes=special) for name, special in codes.items()}
        for name, _ in policies.levers(self.audit):
            if name in model.index and model.feature(name).levels is None:
                readable[name] = Readable(
                    model.feature(name).absurd_size, codes.get(name, ()), True
                )
        if self.audit.offset is not None:
            readable[self.audit.offset] = Readable(model.largest_offset, is_needed=True)
        return readable

    def survey_data(self, model: Model) -> None:
        found = self._survey(self.data, model, list(self._read_columns(model)))
        self.warnings += found.warnings
        if self.audit.scores:
            dataset.has_column(self.data, self.audit.scores, "named by scores", self.problems)
        for fact in facts.facts_of(self.audit.population):
            fact.check(self.data, self.problems)
        if not self.problems and self.decision:
            included = None if self.links.where is None else self._included(model, found)
            found.require_mostly_valid(self.audit.population.max_invalid, included)

    def _included(self, model: Model, survey: Survey) -> np.ndarray:
        assert self.decision
        judge, people = self.judge(model, self.decision), survey.people(model)
        judge.formulas.fill_in(people)
        includes = judge.includes(people)
        if len(people) and survey.stride == 1 and not (includes == 1).any():
            raise InputError("population.where is true for no row, so there is nobody to audit.")
        return includes != 0

    def survey_reference(self, model: Model) -> None:
        if not any(source.rows for source in self.reference):
            raise InputError("The reference data has no rows, so it gives no scales.")
        levers = dict(policies.levers(self.audit))
        needed = {
            *levers,
            *(c for name in levers for c in self.links.one_hot.get(name, {}).values()),
        }
        needed |= set(self.links.derived).intersection(
            *(source.schema for source in self.reference)
        )
        found = self._survey(
            self.reference, model, [n for n in self._read_columns(model) if n in needed]
        )
        self.warnings += [f"In the reference data, {warning}" for warning in found.warnings]

    def _read_columns(self, model: Model) -> Iterator[str]:
        return (name for name in model.stored(self.layout) if name not in self.links.computed)

    def _survey(self, sources: list[Source], model: Model, names: list[str]) -> Survey:
        found, known = Survey(sources, self.problems), self.models[0].inputs
        features = dataset.check_features(
            sources, list(map(model.feature, names)), known, self.problems
        )
        found.read(features, self.readable(model), known, self.each)
        self.surveys.append(found)
        return found

    def check_ids(self) -> None:
        name = self.audit.id
        if (
            name
            and dataset.has_column(self.data, name, "the id", self.problems)
            and not self.problems
        ):
            self.warnings += next(iter(self.each(partial(id_warnings, self.data), [name])))

    def check_orders(self) -> None:
        for name, settings in policies.levers(self.audit):
            if (feature := self.models[0].inputs.get(name)) and feature.ordered:
                self.warnings += order_warnings(feature, settings)
