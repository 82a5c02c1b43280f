"""`manifest.json`: everything about a run that is not a table."""

import hashlib
import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from recourse_engine.analysis.plans.patterns import Profile
from recourse_engine.audit_file.columns import Layout
from recourse_engine.audit_file.sections import AuditFile
from recourse_engine.errors import InputError
from recourse_engine.model.decision import Decision
from recourse_engine.notices import Agreement, Notice
from recourse_engine.policy.barriers import Barrier
from recourse_engine.policy.judge import Terms
from recourse_engine.policy.links import Links
from recourse_engine.policy.policy import Policy
from recourse_engine.population.attributes import AttributeSpec
from recourse_engine.population.facts import Fact, Factor, facts_of
from recourse_engine.population.files.sources import Source
from recourse_engine.population.values import Readable
from recourse_engine.solve.route import Route
from recourse_engine.store.folder import MODEL_COPY
from recourse_engine.store.migrations.manifests import FORMAT_VERSION, hashed_keys, migrated

OWN_HASH = "manifest_sha256"


class Inputs(BaseModel):
    model: Source
    """Its path is empty for a model that was passed from Python."""
    model_copy_sha256: str
    other_models: dict[str, Source] = {}
    other_copies: dict[str, str] = {}
    """By the names of their copies: the other models' files, and the copies' hashes."""
    data: list[Source]
    reference: list[Source]
    places: dict[Literal["data", "reference"], str]
    """The file, folder or glob that each was found by."""

    model_config = ConfigDict(protected_namespaces=(), defer_build=True)

    @property
    def copies(self) -> dict[str, str]:
        return {MODEL_COPY: self.model_copy_sha256} | self.other_copies


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    versions: dict[str, str]
    started: str
    finished: str | None = None
    day: str | None = None
    """That the run audits. A scheduled one may start later."""
    inputs: Inputs
    settings: AuditFile
    decision: Decision
    policy: Policy
    scenarios: dict[str, Policy]
    terms: dict[str, Terms] = {}
    """Of the scenarios that change the decision or a constraint."""
    barriers: list[Barrier] = []
    factors: list[Factor] = []
    links: Links = Links()
    layout: Layout = {}
    profile: Profile
    scales: dict[str, float]
    attributes: list[AttributeSpec]
    controls: list[AttributeSpec] = []
    columns: dict[str, str]
    """The name that each of the user's columns has in the run's tables."""
    id_type: Literal["Int64", "String"] | None
    rows: int
    partition_rows: int
    notices: list[Notice]
    agreement: Agreement | None = None
    readable: dict[str, Readable] = {}
    """For some numeric columns, what makes a row invalid."""
    route: Route | None = None
    """The solver that the main solve took."""
    needs_pickle: bool = False
    """Whether a model can only be called, so that its copy holds a pickle."""
    what_if_sample: int = 0
    barrier_sample: int = 0
    """About so many of the refused are drawn for each. They are known after the main solve."""
    reused: str | None = None
    """The hash of the run whose proven rows this one took."""
    solve_cpu_seconds: float = 0.0
    what_if_cpu_seconds: float = 0.0
    outputs: dict[str, str] = {}
    """The SHA-256 of each file of the run."""
    # Only a migration sets these.
    checks_plans: bool = True
    unhashed: list[str] = []
    """Files that the run may have written without keeping their hashes."""
    is_read_by_earlier_release: bool = False
    is_summary_current: bool = True
    """Whether the stored summary was worked out by today's methods."""

    model_config = ConfigDict(ser_json_inf_nan="strings", defer_build=True)

    @classmethod
    def parse(cls, content: bytes, where: object) -> Self:
        try:
            return cls.model_validate_json(json.dumps(migrated(json.loads(content), where)))
        except InputError:
            raise
        except (ValidationError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"The manifest of {where} is damaged, or is not a run's.") from error

    def dump(self) -> bytes:
        document = json.loads(self.model_dump_json())
        return json.dumps(document | {OWN_HASH: _hash(document)}, indent=1).encode()

    @property
    def facts(self) -> list[Fact]:
        return facts_of(self.settings.population, self.factors)

    @property
    def partitions(self) -> range:
        """An audit of nobody still has one, so that its tables exist."""
        return range(max(1, -(-self.rows // self.partition_rows)))

    def rows_of(self, partition: int) -> range:
        start = partition * self.partition_rows
        return range(start, min(start + self.partition_rows, self.rows))

    @property
    def fingerprints(self) -> dict[str, str]:
        """What differs between two runs if the model, the rules or the people do."""
        settings, links = self.settings, self.links
        limiting = {"change", "range", "step", "max_increase", "max_decrease", "levels", "moves"}
        levers = {
            name: {key: x for key, x in keys.given.items() if key in limiting and x != "any"}
            for name in self.policy.features
            for keys in [settings.features[name]]
        }
        threshold = settings.decision.threshold or self.decision.threshold
        rules = [
            settings.decision.model_dump(exclude={"threshold", "require"}),
            [threshold, links.require, sorted(links.constraints.values())],
            {name: text for name, text in links.derived.items() if name not in links.of_models},
            [levers, self.policy.max_changes, self.policy.overshoot, settings.plans.other_models],
        ]
        data, who = [(x.sha256, x.keys) for x in self.inputs.data], {"where", "weight", "recorded"}
        return {
            "model": self.inputs.model.sha256,
            "rules": _hash({"rules": rules}),
            "people": _hash({"data": data, "of": settings.population.model_dump(include=who)}),
        }

    def changed_since(self, earlier: "Manifest", solved_only: bool) -> list[str]:
        before, after = earlier.identity(solved_only), self.identity(solved_only)
        return [name for name in after if before.get(name) != after[name]]

    def identity(self, solved_only: bool = False) -> dict[str, Any]:
        """What must be the same for a run to count as this one. Paths may differ.

        `solved_only` leaves out what no partition depends on.
        """
        ignored: Any = dict.fromkeys(("model", "data", "reference"), True)
        ignored["search"] = {"partition_rows", "partition_minutes"}
        if solved_only:
            ignored |= {
                "report": True,
                "accept": True,
                "statistics": True,
                "reasons": {"codes"},
                "groups": {"reference", "intersect", "labels"},
            }
            wording = {"label", "unit", "description", "reason", "level_labels"}
            ignored["features"] = {"__all__": wording}
        settings = self.settings.model_dump(mode="json", exclude=ignored)
        build = {"the build of recourse-audit": self.versions.get("build"), "--reuse": self.reused}
        return {
            "the model": self.inputs.model_copy_sha256,
            "the other models": self.inputs.other_copies,
            "the data": [(source.sha256, source.keys) for source in self.inputs.data],
            "the reference data": [
                (source.sha256, source.keys) for source in self.inputs.reference
            ],
            "the version of recourse-audit": self.versions["recourse-audit"],
            **(build if solved_only else {}),
            **{f"the setting {key}": value for key, value in settings.items()},
        }


def is_intact(content: bytes) -> bool:
    document = json.loads(content)
    return bool(document.get(OWN_HASH) == _hash(hashed_keys(document)))


def run_hash(content: bytes) -> str:
    """Covers the whole run, in any format, since a manifest has the hash of every file."""
    return _hash(json.loads(content))


def _hash(document: dict[str, Any]) -> str:
    """Of the keys as stored, so that one that a later release adds changes no earlier hash."""
    covered = {key: value for key, value in document.items() if key != OWN_HASH}
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()
