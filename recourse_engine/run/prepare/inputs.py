"""Reads and checks a run's models, data and rules. Each step goes on past the faults of others."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recourse_engine.audit_file import columns, policies
from recourse_engine.audit_file.reading import Location, read_audit_file
from recourse_engine.audit_file.reason_codes import reason_code_problems
from recourse_engine.audit_file.sections import AuditFile
from recourse_engine.errors import InputError, Problems
from recourse_engine.model.building import Unsaid
from recourse_engine.model.decision import Decision
from recourse_engine.model.feature import Feature
from recourse_engine.model.load import Known, load_fitted, parse_model, read_model_file
from recourse_engine.model.model import Model
from recourse_engine.model.readers.frames import Fitted
from recourse_engine.notices import Notice
from recourse_engine.places import private_file
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.links import Formulas, Links
from recourse_engine.population import attributes, dataset, facts, samples
from recourse_engine.population.files import tables
from recourse_engine.population.files.finding import DATE, locate
from recourse_engine.population.files.sources import Each, Source
from recourse_engine.population.values import Readable
from recourse_engine.run.request import Request
from recourse_engine.store.folder import MODEL_COPY, other_model_names


def _period(audit: AuditFile, request: Request) -> str | None:
    """A period that is written out is that of the audit file's own data, and of no other."""
    period, day = audit.report.period, request.day
    if audit.data and request.data and period and DATE not in period:
        own, given = (
            locate(request.folder, audit.data, day),
            locate(Path.cwd(), str(request.data), day),
        )
        period = period if own.resolve() == given.resolve() else None
    period = request.period or period
    return period and period.replace(DATE, day.isoformat())


@dataclass
class Checked:
    """What has been read so far. A part that is faulty stays empty."""

    request: Request
    audit: AuditFile
    faulty: set[Location]
    problems: Problems
    notices: list[Notice] = field(default_factory=list)
    copies: dict[str, bytes] = field(default_factory=dict)
    """Each model as JSON, by the name that it will have in the run's folder."""
    model_files: dict[str, Source] = field(default_factory=dict)
    models: list[Model] = field(default_factory=list)
    """As their files have them: the lender's, those that must agree, and those to measure by."""
    fitted: list[tuple[Model, Fitted]] = field(default_factory=list)
    is_fitted: bool = False
    """Whether the first of those is the lender's own model."""
    unsaid: list[Unsaid] = field(default_factory=list)
    decision: Decision | None = None
    data: list[Source] = field(default_factory=list)
    reference: list[Source] = field(default_factory=list)
    links: Links = field(default_factory=Links)
    layout: columns.Layout = field(default_factory=dict)
    factors: list[facts.Factor] = field(default_factory=list)
    each: Each = map
    """Does the reading, in worker processes if there is much."""

    @classmethod
    def start(cls, request: Request) -> "Checked":
        problems = Problems()
        audit, faulty = read_audit_file(request.audit, problems)
        if request.solver:
            search = audit.search.model_copy(update={"solver": request.solver})
            audit = audit.model_copy(update={"search": search})
        report = audit.report.model_copy(update={"period": _period(audit, request)})
        audit = audit.model_copy(update={"report": report})
        for key, given in (
            ("model", request.model),
            ("data", request.data or request.tables.get("data")),
        ):
            if getattr(audit, key) is None and given is None and (key,) not in faulty:
                problems.append(f"The audit file doesn't name its {key}.")
        problems.extend(attributes.setting_problems(audit.groups, audit.id))
        others = other_model_names(audit).values()
        for path in (path for path in audit.offset_also_in if path not in others):
            problems.append(f"offset_also_in names {path!r}, which is not in other_models.")
        return cls(request, audit, faulty, problems)

    @property
    def noted(self) -> list[facts.Fact]:
        return facts.facts_of(self.audit.population, self.factors)

    def _place(self, path: str) -> Path:
        return locate(self.request.folder, path, self.request.day)

    @property
    def places(self) -> dict[str, Path]:
        written = {"data": self.audit.data, "reference": self.audit.reference}
        places = {key: self._place(path) for key, path in written.items() if path}
        for key, path in (("data", self.request.data), ("reference", self.request.reference)):
            if path:
                places[key] = locate(Path.cwd(), str(path), self.request.day)
        return {key: place for key, place in places.items() if key not in self.request.tables}

    @cached_property
    def _tables(self) -> dict[str, Any]:
        return {what: tables.reusable(table) for what, table in self.request.tables.items()}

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
        # A model names its own columns apart from those of the models before it.
        known = self.known._replace(
            columns=dict.fromkeys([*self.known.columns, *self.audit.derived])
        )
        if path is None:
            loaded, place = load_fitted(self.request.model, known), None
        else:
            place = self._place(path)
            loaded = read_model_file(place, self.audit.trust_pickle, known)
        model = parse_model(loaded.content, lambda _: True)  # it came from what the user named
        self.models.append(
            model.with_offset(self.audit.offset_of(None if name == MODEL_COPY else path))
        )
        self.audit = policies.with_model_formulas(self.audit, model)
        self.unsaid.append(loaded.unsaid)
        self.notices += loaded.unsaid.notices
        self.copies[name] = loaded.content
        self.model_files[name] = (
            Source(str(place.resolve()), place.name, loaded.digest)
            if place
            else Source("", f"a fitted {model.kind}", loaded.digest)
        )
        if loaded.fitted and loaded.fitted.predict:
            self.fitted.append((model, loaded.fitted))
            self.is_fitted |= name == MODEL_COPY
        return self.models[-1]

    @cached_property
    def known(self) -> Known:
        audit, place = self.audit, self.places.get("data")
        named = [*audit.features, *audit.derived, *columns.links_of(audit, None).dummies]
        typed = tables.names_in(self._tables["data"]) if "data" in self._tables else []
        typed = typed or (dataset.typed_columns(place) if place else [])

        def look(names: Collection[str]) -> dict[str, list[str]]:
            with self._glance(names) as sources:
                found = {name: dataset.distinct_values(sources, name) for name in names}
            return {name: keys for name, keys in found.items() if keys}

        def dtypes(names: Collection[str]) -> dict[str, str]:
            with self._glance(names if typed else ()) as sources:
                return dataset.pandas_types(sources, names)

        def sample(names: Sequence[str] | None) -> Any:
            hints = [*audit.features, *attributes.group_columns(audit.groups)[0]]
            with self._glance(names or typed or [*hints], names is None) as sources:
                return samples.as_pandas(sources, names) if sources else None

        apart = [*attributes.group_columns(audit.groups)[0], audit.id, audit.scores]
        apart += [fact.column for fact in facts.facts_of(audit.population)]
        return policies.known_of(audit)._replace(
            columns=typed or {*named},
            dtypes=dtypes,
            look=look,
            sample=sample,
            apart=[name for name in apart if name],
            must_be_called="The audit asks for that."
            if audit.call_model
            else self.request.must_be_called,
        )

    @contextmanager
    def _glance(self, names: Collection[str], keeps_all: bool = False) -> Iterator[list[Source]]:
        """At some columns of the data, for a model whose file leaves something open."""
        with TemporaryDirectory() as scratch:
            sources = []
            with suppress(InputError):  # reported when the data is opened
                sources = self._open("data", list(names), [], Path(scratch), [], keeps_all)
            yield sources

    def open_data(self, what: str, scratch: Path) -> list[Source]:
        links, audit = columns.links_of(self.audit, None), self.audit
        inputs = {name: feature for model in self.models for name, feature in model.inputs.items()}
        named = [n for n in columns.named_columns(links, self.problems) if n not in links.computed]
        inputs = {x: f for x, f in inputs.items() if all(x not in m.derived for m in self.models)}
        wanted = [*inputs, *named]
        numeric = [name for name in wanted if name not in inputs or inputs[name].levels is None]
        wanted += audit.features
        if what == "data":
            groups, shares = attributes.group_columns(audit.groups)
            amounts = list(filter(None, [audit.scores, audit.population.weight]))
            numeric = [*shares, *numeric, *amounts]
            noted = [fact.column for fact in facts.facts_of(audit.population)]
            noted += audit.groups.factors
            wanted = [*groups, *wanted, *amounts, *noted, *filter(None, [audit.id])]
            wanted += [name for _, fitted in self.fitted for name in fitted.reaching]
        return self._open(what, wanted, numeric, scratch, self.notices)

    def _open(
        self,
        what: str,
        wanted: list[str],
        numeric: list[str],
        scratch: Path,
        notices: list[Notice],
        keeps_all: bool = False,
    ) -> list[Source]:
        place, table = self.places.get(what), self._tables.get(what)
        if table is not None and wanted:
            place = private_file(scratch / f"{what}-000000.parquet")
            tables.save_table(table, what, place, wanted)
        if place is None or not wanted:
            return []
        sources = dataset.open_sources(
            place, what, wanted, numeric, self.audit.csv, scratch, notices, keeps_all
        )
        if table is None:
            return sources
        names = tuple(tables.names_in(table))
        return [replace(sources[0], name=f"the table of {what}", is_passed=True, names=names)]

    def lay_out(self) -> Model | None:
        """Returns the model with every column that the rules need, if the rules name sound ones."""
        if not self.models:
            return None
        probe = dataset.Probe(self.data, self.reference) if self.data else None
        inputs = [name for model in self.models for name in model.inputs]
        own = {name for model in self.models for name in model.derived}
        at_hand = [name for name in (*inputs, *probe.columns) if name not in own] if probe else None
        curves = {key: text for model in self.models for key, text in model.curves.items()}
        self.links = replace(columns.links_of(self.audit, at_hand), curves=curves)
        unnamed = tuple(name for model in self.models for name in model.sources)
        self.links = replace(self.links, of_models=tuple(sorted(own)), unnamed=unnamed)
        problems = Problems(
            columns.link_problems(self.audit, self.links, inputs, probe.columns if probe else ())
        )
        columns.named_columns(self.links, problems)
        if not problems:
            self.layout = columns.Columns(
                self.audit, self.links, self.models, probe, problems, self.notices
            ).find()
        model = self.models[0].with_columns(self.layout)
        numbers = [name for name, f in model.stored(self.layout).items() if f.levels is None]
        stored = dataset.column_types(self.data, numbers)
        self.links = replace(
            self.links, types=columns.column_types(self.audit, self.models, stored)
        )
        if not problems:
            with problems.collect():
                Formulas(self.links, model.features, with_where=True)
            if problems:  # a faulty formula can't tell what its columns hold
                self.layout = {}
            problems.extend(
                policies.all_rule_problems(self.audit, self.as_known(model), self.decision)
            )
            problems.extend(reason_code_problems(self.audit.reasons, model, self.links))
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
        readable = {
            name: Readable(model.feature(name).absurd_size, is_lever=True)
            for name, _ in policies.levers(self.audit)
            if name in model.index and model.feature(name).levels is None
        }
        if self.audit.offset is not None:
            readable[self.audit.offset] = Readable(model.largest_offset, is_needed=True)
        return readable
