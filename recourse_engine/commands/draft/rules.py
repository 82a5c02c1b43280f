"""Guesses the rules of a draft from the data's patterns and the model's trends."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, Context
from functools import cached_property

import numpy as np

from recourse_engine.analysis.plans import patterns
from recourse_engine.commands.draft import guesses
from recourse_engine.commands.draft.toml_text import line, value
from recourse_engine.errors import listed
from recourse_engine.model.model import Model
from recourse_engine.policy.reference import Counted, Reference, scale_of
from recourse_engine.policy.resolve import resolve_rule
from recourse_engine.policy.settings import FeatureSettings
from recourse_engine.words import in_formula

MOST_CONSTRAINTS = 20
WAIT, WAITING = "months_waited", {"start": 0, "step": 1, "range": [0, 24], "scale": 12}


@dataclass
class RuleDraft:
    model: Model
    """With the data's other numeric columns too."""
    people: np.ndarray
    """A sample."""
    reference: Reference
    defaults: Mapping[str, FeatureSettings]
    """From the model's file."""
    side: int
    """1 if people want a higher score, and else -1."""
    taken: set[str] = field(default_factory=set)
    """Names that a new feature may not have."""

    def tables(self) -> Iterator[list[str]]:
        yield [
            "[features]",
            '# change is "any", "increase", "decrease" or "none". A feature not listed never '
            "changes.",
            *(self._one_hot(group) for group in self.one_hots),
            *map(self._feature, self.listed),
            *[line(WAIT, WAITING, "A GUESS: people can wait up to two years")] * bool(self.clocks),
        ]
        remark = "A GUESS: the data keeps this ratio"
        lines = [line(name, self._ratio_formula(name), remark) for name in self.ratios]
        remark = "A GUESS: it counts months"
        lines += [line(x, f"old.{in_formula(x)} + {WAIT}", remark) for x in self.clocks]
        if lines:
            yield ["[derived]", *lines]
        if self.orderings:
            yield ["[constraints]", *(self._constraint(*pair) for pair in self.orderings)]

    @cached_property
    def codes(self) -> dict[str, list[float]]:
        numeric = (
            name
            for name, f in self.model.by_name.items()
            if f.levels is None and name not in self.model.derived
        )
        return {name: guesses.special_codes(self.reference.column(name).values) for name in numeric}

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        found = {}
        for at, feature in enumerate(self.model.features):
            numbers = feature.numbers(self.people[:, at])
            is_amount = np.isfinite(numbers) & ~np.isin(numbers, self.codes.get(feature.name, ()))
            found[feature.name] = np.where(is_amount, numbers, np.nan)
        return found

    @cached_property
    def one_hots(self) -> list[tuple[str, ...]]:
        return [
            group for group in patterns.one_hots(self.columns) if self.model.inputs.keys() & group
        ]

    @cached_property
    def ratios(self) -> dict[str, tuple[float, str, str]]:
        """a = b / c is also c = b / a, so a ratio is told by its name, or else its small size."""
        numeric = {name: self.columns[name] for name in self.codes}
        found = sorted(
            patterns.ratios(numeric, self.model.inputs),
            key=lambda ratio: (
                not guesses.looks_like_ratio(ratio[0]),
                np.nanmedian(np.abs(numeric[ratio[0]])),
            ),
        )
        kept: dict[str, tuple[float, str, str]] = {}
        for name, factor, *parts in found:
            used = {*kept, *(part for _, *others in kept.values() for part in others)}
            if name not in used and kept.keys().isdisjoint(parts):
                kept[name] = factor, parts[0], parts[1]
        return kept

    @cached_property
    def clocks(self) -> list[str]:
        numeric = (x for x in self.model.given if x in self.codes and x not in self.ratios)
        return [
            name for name in numeric if guesses.looks_like_clock(name) and WAIT not in self.taken
        ]

    @cached_property
    def listed(self) -> list[str]:
        parts = (part for _, *both in self.ratios.values() for part in both)
        dummies = {name for group in self.one_hots for name in group}
        names = dict.fromkeys([*self.model.given, *parts])
        return [
            name
            for name in names
            if name not in dummies and (name not in self.ratios or self.codes[name])
        ]

    @cached_property
    def orderings(self) -> list[tuple[str, str]]:
        numeric = {
            name: self.columns[name] for name in (*self.listed, *self.ratios) if name in self.codes
        }
        moving = [name for name in numeric if not self._reason_to_fix(name)]
        return patterns.orderings(numeric, moving)[:MOST_CONSTRAINTS]

    def _reason_to_fix(self, name: str) -> str | None:
        if name in self.defaults and self.defaults[name].is_fixed:
            return "fixed by the model's file"
        if name in self.clocks:
            return "it rises with waiting"
        return guesses.reason_to_fix(name)

    def _one_hot(self, group: tuple[str, ...]) -> str:
        start = patterns.shared_start(group)
        columns = {name.removeprefix(start) or name: name for name in group}
        if not patterns.is_exhaustive(self.columns, group):
            columns["none of these"] = ""
        name = start.rstrip("_-=:. ") or "_or_".join(group[:2])
        while name in self.taken:
            name += "_level"
        self.taken.add(name)
        reason = next(filter(None, map(self._reason_to_fix, group)), None)
        keys = {"change": "none" if reason else "any", "columns": columns}
        return line(name, keys, f"A GUESS: one-hot columns{f'; {reason}' if reason else ''}")

    def _feature(self, name: str) -> str:
        feature, defaults = self.model.feature(name), self.defaults.get(name, FeatureSettings())
        keys: dict[str, object] = {"change": defaults.change or "any"}
        remarks = [f"{'ordered ' * feature.ordered}levels: {listed(feature.levels or ())}"]
        if feature.levels is None:
            remarks = self._describe_number(name, defaults, keys)
        if (
            reason := "it follows from its ratio"
            if name in self.ratios
            else self._reason_to_fix(name)
        ):
            keys, remarks = {"change": "none"}, [reason, remarks[0]]
        if codes := self.codes.get(name):
            keys["special"] = codes
            remarks.append(f"A GUESS: {value(codes)} are codes, not amounts")
        return line(name, keys, "; ".join(remarks))

    def _describe_number(
        self, name: str, defaults: FeatureSettings, keys: dict[str, object]
    ) -> list[str]:
        """Fills in the keys, and returns the remarks."""
        values = self.reference.column(name).values
        values = np.sort(values[np.isfinite(values) & ~np.isin(values, self.codes[name])])
        if not len(values):
            return ["a number, with no value in the data"]
        rule = resolve_rule(self.model.feature(name), defaults, "changes", self.reference)
        assert rule.kind == "number"
        step, ends = rule.grid.step, [-_rounded_up(-values[0]) + 0.0, _rounded_up(values[-1])]
        read = [*self.orderings, *(ratio[1:] for ratio in self.ratios.values())]
        # A formula's levers need a step, and not too many. Nobody can aim at a ninth decimal.
        if step < 0.001 or any(name in names for names in read):
            step = max(step, 10.0 ** (math.floor(math.log10(scale_of(Counted(values)))) - 2))
        keys |= {"step": step, "range": defaults.range or ends}
        kind = "a base-10 logarithm" if defaults.transform else "a number"
        remarks = [f"{kind}, within {ends[0]:,.10g} to {ends[1]:,.10g}"]
        if defaults.change in (None, "any") and (way := self._trend(name) * self.side):
            keys["change"] = "increase" if way > 0 else "decrease"
            remarks.append("A GUESS: the direction is the model's trend")
        return remarks

    def _trend(self, name: str) -> int:
        """A ratio's part that the model doesn't read takes its trend from the ratio."""
        if name in self.model.inputs:
            return patterns.trend(self.model, self.people, name, self.columns[name])
        ratio = next(ratio for ratio, (_, *parts) in self.ratios.items() if name in parts)
        return self._trend(ratio) * (1 if self.ratios[ratio][1] == name else -1)

    def _ratio_formula(self, name: str) -> str:
        factor, above, below = self.ratios[name]
        return f"{'' if factor == 1 else f'{factor:g} * '}{in_formula(above)} / {in_formula(below)}"

    def _constraint(self, low: str, high: str) -> str:
        parts = [f"{in_formula(low)} <= {in_formula(high)}"]
        for name in (name for name in (low, high) if self.codes[name]):
            parts.append(f"{in_formula(name)} IN ({value(self.codes[name])[1:-1]})")
        remark = "A GUESS: nearly every record keeps this"
        return line(f"{low} is at most {high}", " OR ".join(parts), remark)


def _rounded_up(number: float) -> float:
    """To two digits. The report prints a range, and the data's extreme is one person's value."""
    return float(Context(2, ROUND_CEILING).create_decimal(f"{number:.7g}")) + 0.0
