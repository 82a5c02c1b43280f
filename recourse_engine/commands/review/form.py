"""The fields of a person's page, and what was typed into them."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from recourse_engine.commands.cases import corrections
from recourse_engine.commands.cases.building import Cases, Worked
from recourse_engine.commands.cases.edits import DIFFICULTIES, Edits, Limit
from recourse_engine.errors import InputError
from recourse_engine.policy.policy import Rule
from recourse_engine.report.person.plan import Value
from recourse_engine.store.stored_run import StoredRun

PLANS_SHOWN = 3


def field_of(run: StoredRun, kind: str, name: str) -> str:
    """By the feature's place, since its name may hold anything."""
    return f"{kind}-{run.model.index[name]}"


def is_logarithm(run: StoredRun, name: str) -> bool:
    keys = run.manifest.settings.features.get(name)
    return bool(keys and keys.transform)


def as_typed(run: StoredRun, name: str, value: Value) -> str:
    """The page has plain amounts, even where the column holds logarithms."""
    if not isinstance(value, float):
        return value or ""
    kind = run.manifest.links.type_of(name)
    if is_logarithm(run, name) and kind.is_amount(np.array([value]))[0]:
        return f"{10**value:.12g}"
    return np.format_float_positional(kind.meant(np.array([value]))[0], trim="-")


@dataclass
class Form:
    """A field that can't be used gets a message, and is left out. The others still count."""

    cases: Cases
    row: int
    fields: Mapping[str, Sequence[str]]
    errors: dict[str, str] = field(default_factory=dict)

    def text(self, name: str) -> str:
        return "".join(self.fields.get(name, ())[:1])

    def worked(self) -> Worked:
        run, levers = self.cases.run, self.cases.run.manifest.policy.rules
        limits = {rule.feature: x for rule in levers if (x := self._limit(rule)) != Limit()}
        edits = Edits({}, limits, self._cap(), None if self.text("stored") else PLANS_SHOWN)
        values = self.values("value", corrections.correctable(run))
        try:
            return self.cases.one(self.row, replace(edits, values=values))
        except InputError:
            return self.cases.one(self.row, replace(edits, values=self._decidable(values)))

    def _decidable(self, values: Mapping[str, Value]) -> dict[str, Value]:
        kept: dict[str, Value] = {}
        for name, value in values.items():
            with self._checking(field_of(self.cases.run, "value", name)):
                self.cases.one(self.row, Edits(kept | {name: value}))
                kept[name] = value
        return kept

    def values(self, kind: str, names: Sequence[str]) -> dict[str, Value]:
        found = {}
        for name in names:
            if (text := self.text(key := field_of(self.cases.run, kind, name))).strip():
                with self._checking(key):
                    found[name] = self._value(name, text)
        return found

    def kept(self) -> dict[str, Value] | None:
        """It has the fields of a plan made by hand."""
        if not self.text("kept"):
            return None
        try:
            fields = {key: [str(text)] for key, text in json.loads(self.text("kept")).items()}
        except (ValueError, AttributeError):
            raise InputError("The kept plan is damaged. Keep it again.") from None
        return Form(self.cases, self.row, fields).values(
            "try", self.cases.run.manifest.policy.features
        )

    def _value(self, name: str, text: str) -> Value:
        run = self.cases.run
        if run.model.feature(name).levels is not None:
            return corrections.typed_level(run, name, text)
        return corrections.checked_number(run, name, self._number(name, text))

    def _number(self, name: str, text: str) -> float | None:
        run, amount = self.cases.run, corrections.typed_number(text)
        is_code = amount in run.manifest.links.type_of(name).codes
        if amount is None or is_code or not is_logarithm(run, name):
            return amount
        if amount <= 0:
            raise InputError("Write an amount above 0.")
        return float(np.log10(np.array([amount]))[0])

    def _limit(self, rule: Rule) -> Limit:
        keys = {
            x: field_of(self.cases.run, x, rule.feature) for x in ("effort", "low", "high", "bar")
        }
        difficulty = next((x for x in DIFFICULTIES if str(x) == self.text(keys["effort"])), 3)
        if rule.kind == "level":
            barred = tuple(x for x in rule.costs if x in self.fields.get(keys["bar"], ()))
            return Limit(difficulty, barred=barred)
        ends: dict[str, float | None] = {"low": None, "high": None}
        for end in ends:
            with self._checking(keys[end]):
                ends[end] = self._number(rule.feature, self.text(keys[end]))
        low, high = ends.values()
        if low is not None and high is not None and low > high:
            self.errors[keys["high"]], high = "The most must not be below the least.", None
        return Limit(difficulty, low, high)

    def _cap(self) -> int | None:
        with self._checking("cap"):
            cap = corrections.typed_number(self.text("cap"))
            if cap is not None and (cap < 1 or cap != math.floor(cap)):
                raise InputError("Write a whole number from 1 up.")
            return None if cap is None else int(min(cap, len(self.cases.run.manifest.policy.rules)))
        return None

    @contextmanager
    def _checking(self, key: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.errors[key] = str(error)
