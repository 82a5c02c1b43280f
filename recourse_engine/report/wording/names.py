"""Features, groups and amounts in the audit file's own wording."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from recourse_engine.analysis.groups import OVERALL, Group, Pool
from recourse_engine.model.column import ColumnType
from recourse_engine.model.model import Model
from recourse_engine.policy.level_rule import level_named
from recourse_engine.policy.settings import FeatureSettings
from recourse_engine.population.attributes import MISSING
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.words import capital, exact, joined, short


@dataclass(frozen=True)
class Names:
    model: Model
    settings: Mapping[str, FeatureSettings]
    groups: Mapping[Group, str] = field(default_factory=dict)
    pools: Mapping[Group, Pool] = field(default_factory=dict)
    types: Mapping[str, ColumnType] = field(default_factory=dict)

    def of(self, feature: str) -> FeatureSettings:
        return self.settings.get(feature) or FeatureSettings()

    def feature(self, name: str) -> str:
        return short(self.of(name).label or name)

    def term(self, features: Iterable[int]) -> str:
        return " with ".join(self.feature(self.model.features[at].name) for at in features)

    def level(self, feature: str, level: str) -> str:
        labels, known = self.of(feature).level_labels or {}, self.model.feature(feature)
        by_level = {level_named(key, known): text for key, text in labels.items()}
        return short(by_level.get(level, level))

    def people(self, group: Group) -> str:
        """Such as "women" or "people whose sex is female"."""
        if group == OVERALL:
            return "everyone"
        named = [self.level_of(part) for part in group.parts if part in self.groups]
        clauses = [
            f"whose {self.feature(part.attribute)} is {self.level_of(part)}"
            for part in group.parts
            if part not in self.groups
        ]
        return " ".join(
            [_both(*named) if named[1:] else "".join(named) or "people", joined(clauses)]
        ).strip()

    def row(self, group: Group) -> str:
        """Shorter than `people`, for a table or a chart."""
        text = self.people(group).removeprefix("people whose ")
        return capital(text.replace(" and whose ", ", "))

    def level_of(self, group: Group) -> str:
        """Of a single attribute."""
        own = self.groups.get(group, "unknown" if group.label == MISSING else group.label)
        return self.with_guests(group, short(own))

    def with_guests(self, group: Group, text: str) -> str:
        if (pool := self.pools.get(group)) is None:
            return text
        guests = "a small group" if pool.guests == 1 else f"{pool.guests} small groups"
        return f"{text} (with {guests})" if pool.has_host else guests

    def with_unit(self, feature: str, amount: str) -> str:
        unit = self.of(feature).unit or ""
        if len(unit) == 1 and unicodedata.category(unit) == "Sc":  # a currency's sign
            return f"−{unit}{amount[1:]}" if amount.startswith("−") else unit + amount
        return f"{amount}{unit}" if unit == "%" else f"{amount} {unit}".strip()

    def value(self, feature: str, value: float | str | None) -> str:
        """A value of the column. A logarithm is shown as its plain amount."""
        if value is None:
            return "missing"
        if isinstance(value, str):
            return self.level(feature, value)
        if (kind := self.types.get(feature)) and kind.is_narrow:
            value = float(kind.meant(np.array([value]))[0])
        if value in (self.of(feature).special or ()):
            return f"the code {exact(value)}"
        if self.of(feature).transform and abs(value) < 300:
            value = float(f"{10**value:.{6 if kind and kind.is_narrow else 12}g}")
        return self.with_unit(feature, exact(value))

    def rough_value(self, feature: str, value: float | str | None) -> str:
        """For a value that nobody has to aim at."""
        if not isinstance(value, float) or value in (self.of(feature).special or ()):
            return self.value(feature, value)
        amount = 10**value if self.of(feature).transform and abs(value) < 300 else value
        return self.with_unit(
            feature, exact(round(amount, 2) if abs(amount) >= 10 else float(f"{amount:.4g}"))
        )


def _both(first: str, second: str) -> str:
    """Such as "men under 30" or "married men"."""
    for one, other in ((first, second), (second, first)):
        if other.startswith("people "):
            return one + other.removeprefix("people")
    for one, other in ((first, second), (second, first)):
        if other.endswith((" people", " applicants")):
            return f"{other.rpartition(' ')[0]} {one}"
    return f"{first} who are also {second}"


def names_of(run: StoredRun) -> Names:
    settings = run.manifest.settings
    groups = {
        Group.of(spec.name, spec.label_of(level) or level): text
        for spec in run.manifest.attributes
        for level, text in settings.groups.labels.get(spec.name, {}).items()
    }
    return Names(run.model, settings.features, groups, types=run.manifest.links.types)
