"""The principal reasons of a run's people, with their codes and words."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import polars as pl

from recourse_engine import words
from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.analysis.plans.principal_reasons import (
    NO_REASON,
    Baseline,
    baseline_of,
    better_side,
    principal_reasons,
)
from recourse_engine.population.survey import SAMPLED_ROWS
from recourse_engine.report.person.case import Reason
from recourse_engine.report.wording.names import Names
from recourse_engine.store.stored_run import StoredRun, status_codes

DIRECTIONS: dict[int, Literal["too low", "too high"]] = {1: "too low", -1: "too high"}


@dataclass(frozen=True)
class Reasoner:
    run: StoredRun
    names: Names

    @cached_property
    def _baseline(self) -> Baseline:
        """A run of an earlier release stored too little of it, so its people are asked again."""
        run = self.run
        if run.manifest.profile.reasons and not run.manifest.is_read_by_earlier_release:
            return run.manifest.profile.reasons
        rows = np.arange(0, run.manifest.rows, run.manifest.rows // SAMPLED_ROWS + 1)
        audited = counted_as(Count.audited, status_codes(run.lines("outcomes", rows)))
        people = run.people(run.lines("people", rows).filter(audited))
        found = baseline_of(run.judge, people, "just_approved", "data")
        return replace(run.manifest.profile.reasons or found, amounts=found.amounts)

    @cached_property
    def _one_hot(self) -> dict[str, str]:
        """The feature that each one-hot column is part of."""
        groups = self.run.manifest.links.one_hot
        return {column: name for name, group in groups.items() for column in group.values()}

    @cached_property
    def _codes(self) -> dict[str, str]:
        codes = self.run.manifest.settings.reasons.codes
        given = {name: code for code, keys in codes.items() for name in keys.features or ()}
        return {x: given[name] for x, name in self._one_hot.items() if name in given} | given

    def of(self, records: pl.DataFrame, movable: set[str]) -> list[list[Reason]]:
        """`records` holds refused people's lines of the table of people."""
        if not len(records):
            return []
        people, judge = self.run.people(records), self.run.judge
        codes, kinds = self._codes_and_kinds(people)
        found = principal_reasons(judge, self._baseline, people, kinds)
        knock_outs = len(found.names) - len(judge.model.shown_inputs)
        sides = np.zeros(found.ranked.shape, int)
        for at in np.unique(found.ranked[found.ranked >= knock_outs]):
            name, (who, ranks) = found.names[at], np.nonzero(found.ranked == at)
            if judge.model.feature(name).levels is None and name not in self._one_hot:
                sides[who, ranks] = better_side(
                    judge, self._baseline, np.asfortranarray(people[who]), name
                )

        def reason(at: int, side: int, person: int, record: dict[str, Any]) -> Reason:
            name, can_change = found.names[at], not movable.isdisjoint(found.columns[at])
            if at < knock_outs:
                return self._of_knock_out(name, can_change)
            return self._of_feature(name, codes[at - knock_outs][person], side, record, can_change)

        lines = zip(
            found.ranked.tolist(), sides.tolist(), records.iter_rows(named=True), strict=True
        )
        return [
            [
                reason(at, x, person, record)
                for at, x in zip(ranked, own, strict=True)
                if at != NO_REASON
            ]
            for person, (ranked, own, record) in enumerate(lines)
        ]

    def _codes_and_kinds(self, people: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """For each input, each person's code. And by (person, input), which are one reason."""
        model, codes, known = self.run.model, [], dict[tuple[str, str], int]()
        kinds = np.zeros((len(people), len(model.shown_inputs)), np.int32, order="F")
        cells = model.cells(people) if model.reason_codes else people
        for at, name in enumerate(model.shown_inputs):
            tables = [x for x in model.reason_codes if model.index[name] in x.features]
            own = np.array([self._codes.get(name, "")])
            own = tables[0].scores(cells) if tables and name not in self._codes else own
            codes.append(np.broadcast_to(own, len(people)))
            for code in np.unique(own).tolist():
                key = code, "" if code else self._one_hot.get(name, name)
                kinds[codes[-1] == code, at] = known.setdefault(key, len(known))
        return codes, kinds

    def _lenders_words(self, code: str | None) -> str | None:
        keys = self.run.manifest.settings.reasons.codes.get(code or "")
        return keys.text if keys else None

    def _of_knock_out(self, name: str, can_change: bool) -> Reason:
        formula, code = self.run.manifest.links.knock_outs[name], self._codes.get(name)
        failure = f"the requirement {formula} is not met"
        text = self._lenders_words(code) or words.capital(failure if name == formula else name)
        detail = failure * (text != words.capital(failure))
        return Reason(name, code, None, _directed(text, None), detail, can_change)

    def _of_feature(
        self, name: str, code: str, side: int, record: dict[str, Any], can_change: bool
    ) -> Reason:
        shown, direction, manifest = (
            self._one_hot.get(name, name),
            DIRECTIONS.get(side),
            self.run.manifest,
        )
        value = self.names.rough_value(shown, record[manifest.columns[shown]])
        label = self.names.feature(shown)
        text, detail = f"{label} is {direction or value}", f"it is {value}" * bool(direction)
        if theirs := self._lenders_words(code):
            text, detail = _directed(theirs, direction), f"{label} is {value}"
        detail += ", which follows from other columns" * bool(
            detail and name in manifest.links.derived
        )
        return Reason(shown, str(code) or None, direction, words.capital(text), detail, can_change)


def _directed(text: str, direction: str | None) -> str:
    return text.replace("{direction}", direction or "unfavourable")
