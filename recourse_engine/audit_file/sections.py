"""The audit file's tables and keys. Those of rules are in `policy`."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from recourse_engine import limits
from recourse_engine.audit_file.statistics import StatisticsSettings
from recourse_engine.errors import suggestion
from recourse_engine.notices import Code
from recourse_engine.policy.section import (
    AtLeastOne,
    ChangedFormulas,
    Cutoff,
    Formulas,
    Interval,
    Level,
    Name,
    NotNegative,
    Number,
    Section,
    Threshold,
    Whole,
)
from recourse_engine.policy.settings import (
    CostSettings,
    FeatureSettings,
    OtherModels,
    Overshoot,
    PlanSettings,
)
from recourse_engine.solve.route import SolverName


def _rising(edges: list[float]) -> list[float]:
    if not 0 < len(edges) < limits.GROUP_LEVELS or any(a >= b for a, b in pairwise(edges)):
        raise ValueError(f"should be from 1 to {limits.GROUP_LEVELS - 1} numbers, in rising order")
    return edges


Levels = Annotated[list[Level], Field(min_length=1)]


class DecisionSettings(Section):
    favourable: Level | None = None
    threshold: Threshold | None = None
    require: Formulas = []
    target: Interval | None = None
    cutoff: Cutoff | None = None
    margin: NotNegative = 0.0

    @property
    def formula(self) -> str | None:
        """The threshold or the cut-off, if it is one."""
        return next((x for x in (self.threshold, self.cutoff) if isinstance(x, str)), None)


class GroupSettings(Section):
    columns: list[str] = []
    intersect: bool = True
    bands: dict[str, Annotated[list[Number], AfterValidator(_rising)]] = {}
    reference: dict[str, Level] = {}
    probabilities: dict[str, Annotated[dict[str, str], Field(min_length=1)]] = {}
    controls: list[str] = []
    factors: Annotated[list[str], Field(max_length=limits.FACTORS)] = []
    codes: list[str] = []
    merge: dict[str, dict[Name, Levels]] = {}
    labels: dict[str, dict[str, Name]] = {}


class ChangedDecision(Section):
    threshold: Threshold | None = None
    cutoff: Cutoff | None = None
    target: Interval | None = None
    require: ChangedFormulas | None = None


class ScenarioSettings(Section):
    decision: ChangedDecision | None = None
    constraints: ChangedFormulas | None = None
    features: dict[str, FeatureSettings] = {}
    cost: CostSettings | None = None
    max_changes: AtLeastOne | None = None
    margin: NotNegative | None = None
    overshoot: Overshoot | None = None

    @property
    def changes_terms(self) -> bool:
        """Whether it changes the lender's decision or a constraint, and so is a remedy."""
        return self.decision is not None or self.constraints is not None


class WhatIfSettings(Section):
    dependence: bool = True
    scenarios: bool = True
    barriers: bool = True
    sample: AtLeastOne | None = None
    overshoot: Overshoot = 0.25
    other_models: OtherModels = []


class ReportSettings(Section):
    title: str = "Recourse audit"
    product: Name | None = None
    period: Name | None = None
    model_version: Name | None = None
    owner: Name | None = None
    rules_approved_by: Name | None = None
    favourable: Name | None = None
    draft: bool = False
    hide_below: Annotated[Whole, Field(ge=0)] = 5


class ReasonCode(Section):
    features: Annotated[list[Name], Field(min_length=1)] | None = None
    text: Name | None = None


class ReasonSettings(Section):
    against: Literal["just_approved", "everyone"] = "just_approved"
    codes: dict[Name, ReasonCode] = {}


QUICK_NODES = 40_000


class SearchSettings(Section):
    solver: SolverName = "search"
    node_limit: AtLeastOne = 1_000_000
    partition_rows: AtLeastOne | None = None
    partition_minutes: AtLeastOne = 240

    @property
    def quick_limit(self) -> int:
        """For everyone's first try, the what-if solves and the checks."""
        return min(self.node_limit, max(QUICK_NODES, self.node_limit // 20))


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError('should be an encoding, such as "latin-1" or "utf-16"') from None
    return name


def _one_character(text: str) -> str:
    if len(text) != 1 or text in '"\r\n':
        raise ValueError('should be one character, and no quote. A tab is "\\t"')
    return text


Character = Annotated[str, AfterValidator(_one_character)]


class CsvSettings(Section):
    decimal: Literal[".", ","] | None = None
    missing: list[Level] = []
    percent: Literal["points", "fraction"] | None = None
    separator: Character | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    escape: Character | None = None


class RecordedSettings(Section):
    column: Name
    approved: Levels
    declined: Levels | None = None


class OutcomeSettings(Section):
    column: Name
    good: Levels


class PopulationSettings(Section):
    max_invalid: Annotated[NotNegative, Field(le=1)] = 0.05
    where: Name | None = None
    weight: Name | None = None
    recorded: RecordedSettings | None = None
    outcome: OutcomeSettings | None = None


def _known_codes(accepted: dict[str, str]) -> dict[str, str]:
    for code, reason in accepted.items():
        if code not in tuple(Code):
            raise ValueError(
                f"has no notice named {code!r}. {suggestion(code, map(str, Code))[:-1]}"
            )
        if not reason.strip():
            raise ValueError(f"needs a reason for {code}")
    return accepted


def by_name(formulas: Formulas) -> dict[str, str]:
    """One that has no name goes by its text."""
    return formulas if isinstance(formulas, dict) else {text: text for text in formulas}


def _changed(formulas: Formulas, changes: ChangedFormulas | None) -> Formulas:
    if changes is None:
        return formulas
    if isinstance(changes, list) or not changes:
        return list(changes)
    return {name: x for name, x in (by_name(formulas) | changes).items() if isinstance(x, str)}


class AuditFile(Section):
    model: Name | None = None
    data: Name | None = None
    reference: Name | None = None
    id: Name | None = None
    offset: Name | None = None
    offset_also_in: OtherModels = []
    scores: Name | None = None
    missing_value: Number | None = None
    trees: Literal["best", "all"] | None = None
    shared_ends: Literal["lower", "upper"] | None = None
    accept: Annotated[dict[str, str], AfterValidator(_known_codes)] = {}
    trust_pickle: bool = False
    call_model: bool = False
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    decision: DecisionSettings = DecisionSettings()
    plans: PlanSettings = PlanSettings()
    cost: CostSettings = CostSettings()
    features: dict[str, FeatureSettings] = {}
    derived: dict[str, Name] = {}
    constraints: dict[str, Name] = {}
    population: PopulationSettings = PopulationSettings()
    groups: GroupSettings = GroupSettings()
    statistics: StatisticsSettings = StatisticsSettings()
    scenarios: Annotated[dict[str, ScenarioSettings], Field(max_length=limits.SCENARIOS)] = {}
    what_if: WhatIfSettings = WhatIfSettings()
    reasons: ReasonSettings = ReasonSettings()
    report: ReportSettings = ReportSettings()
    search: SearchSettings = SearchSettings()
    csv: CsvSettings = CsvSettings()

    def under(self, scenario: ScenarioSettings) -> "AuditFile":
        """With the scenario's decision and constraints."""
        changed = (scenario.decision or ChangedDecision()).model_dump(exclude_none=True)
        if changed.keys() & {"cutoff", "target"}:
            changed = {"cutoff": None, "target": None} | changed
        changed["require"] = _changed(self.decision.require, changed.get("require"))
        constraints = by_name(_changed(self.constraints, scenario.constraints))
        decision = self.decision.model_copy(update=changed)
        return self.model_copy(update={"decision": decision, "constraints": constraints})

    def offset_of(self, other_model: str | None) -> str | None:
        """None stands for the lender's model. Another was not fitted with it, unless it is said."""
        return self.offset if other_model is None or other_model in self.offset_also_in else None
