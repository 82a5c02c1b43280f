"""What a report says about a run, apart from its statistics."""

from collections.abc import Mapping
from dataclasses import dataclass

from recourse_engine.analysis.attribution import Attribution
from recourse_engine.analysis.settings import StatisticsSettings
from recourse_engine.model.additive import Model
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.policy import Policy
from recourse_engine.report.words import Names


@dataclass(frozen=True)
class Context:
    title: str
    judge: Judge
    attribution: Attribution
    overshoot: float
    """By which plans were measured."""
    trends: Mapping[str, int]
    policy: Policy
    scenarios: Mapping[str, Policy]
    names: Names
    statistics: StatisticsSettings
    hide_below: int
    warnings: list[str]
    finished: str
    files: Mapping[str, list[tuple[str, str]]]
    """By role, each input's name and SHA-256."""
    versions: Mapping[str, str]
    solver: str
    node_limit: int
    seed: int

    @property
    def model(self) -> Model:
        return self.judge.model
