"""The models that `alternatives` tries, each moved to the approval rate of the run's own."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from recourse_engine.analysis.gaps.trade_off import Tried
from recourse_engine.analysis.outcomes import Count
from recourse_engine.audit_file.policies import known_of, make_decision, mismatches
from recourse_engine.errors import InputError, listed
from recourse_engine.model.decision import Decision
from recourse_engine.model.edits import Edit, edited, edits_of
from recourse_engine.model.feature import MISSING_CELL
from recourse_engine.model.load import parse_model, read_model_file
from recourse_engine.model.model import Model
from recourse_engine.model.readers.stored_json import stored_json
from recourse_engine.notices import require_accepted
from recourse_engine.policy.judge import Judge
from recourse_engine.policy.own_columns import with_own_columns
from recourse_engine.population.facts import WEIGHT
from recourse_engine.population.values import read_levels
from recourse_engine.report.wording.names import names_of
from recourse_engine.run.sampling import lottery, sampled_rows
from recourse_engine.solve.status import Status
from recourse_engine.store.folder import MODEL_COPY
from recourse_engine.store.stored_run import StoredRun

PEOPLE, PEOPLE_TO_CHOOSE_ON = 30_000, 6_000
LEAST_AGREEMENT = 0.1


class Candidate(NamedTuple):
    """With no edits and no file, it is the run's own model."""

    edits: tuple[Edit, ...] = ()
    file: Path | None = None


@dataclass
class Bench:
    """A run's people, split in two halves, and the means to try a candidate on either."""

    run: StoredRun

    @cached_property
    def rows(self) -> np.ndarray:
        return sampled_rows(self.run, Count.audited, PEOPLE)

    @cached_property
    def people(self) -> np.ndarray:
        return self.run.people(self.run.lines("people", self.rows))

    def half(self, is_for_choosing: bool) -> np.ndarray:
        draws = lottery(self.rows, self.run.manifest.settings.seed + 2)
        most = min(0.5, PEOPLE_TO_CHOOSE_ON / max(len(draws), 1))
        return np.flatnonzero(draws < most if is_for_choosing else draws >= 0.5)

    @cached_property
    def _own(self) -> Model:
        return self.run.as_saved(MODEL_COPY)

    @cached_property
    def _counts(self) -> dict[str, np.ndarray]:
        counts, people = {}, self.people[self.half(True)]
        for name, feature in self._own.inputs.items():
            if feature.levels is None:
                cells = feature.cells(people[:, self.run.model.index[name]])
                counts[name] = np.bincount(cells, minlength=feature.cell_count) * 1.0
                codes = np.array(names_of(self.run).of(name).special or (), float)
                counts[name][[MISSING_CELL, *feature.cells(codes)]] = np.nan
        return counts

    def single_edits(self) -> Iterator[Candidate]:
        groups = [column for spec in self.run.manifest.attributes for column in spec.columns]
        return (Candidate((edit,)) for edit in edits_of(self._own, self._counts, groups))

    def _unmoved(self, candidate: Candidate) -> Model:
        model = self._own if candidate.file is None else self._read(candidate.file)
        for edit in candidate.edits:
            model = edited(model, edit, self._counts)
        if self._offset(candidate.file) and model.offset_replaces_intercept:
            return replace(model, intercept=0.0, offset_replaces_intercept=False)
        return model

    def _read(self, file: Path) -> Model:
        run, settings = self.run, self.run.manifest.settings
        known = known_of(settings)._replace(
            columns=list(run.columns), look=self._look, sample=self._sample, dtypes=self._dtypes
        )
        loaded = read_model_file(file, settings.trust_pickle, known)
        require_accepted(loaded.unsaid.notices, settings.accept)
        model = parse_model(loaded.content, lambda _: True)  # the user named it
        lacking = [
            name
            for name, feature in model.inputs.items()
            if name not in model.derived
            and (
                not run.holds(feature)
                or {*(feature.levels or ())} - {*(run.columns[name].levels or ())}
            )
        ]
        if lacking:
            raise InputError(
                f"{file.name} reads {listed(lacking)}, which the run doesn't hold in that form. "
                "Name the model in what_if.other_models, and run the audit again."
            )
        judge = self._judge(model, file)
        people, stepped = (
            self._people(judge),
            judge.linked | (judge.sloped if model.head else set()),
        )
        is_unscored = [np.isnan(judge.model.score(people)), *(x for _, x in judge.unscored(people))]
        if np.any(is_unscored):
            raise InputError(f"{file.name} has no score for some of the run's people.")
        for rule in run.manifest.policy.rules:
            if rule.kind == "number" and rule.feature in stepped and not rule.grid.step:
                raise InputError(f"{file.name} needs a step for {rule.feature!r}. Give it one.")
        return model

    def is_usable(self, candidate: Candidate) -> bool:
        """Raises InputError for a file that isn't."""
        return bool(self._unmoved(candidate).inputs)

    def _look(self, names: Collection[str]) -> dict[str, list[str]]:
        held = {x: self.run.manifest.columns[x] for x in names if x in self.run.columns}
        people = (
            pl.concat(self.run.parts("people", list(held.values()))) if held else pl.DataFrame()
        )
        return {x: read_levels(people[held[x]].drop_nulls().unique()).to_list() for x in held}

    def _dtypes(self, names: Collection[str]) -> dict[str, str]:
        types = self.run.manifest.links.types
        return {x: f"float{types[x].bits}" for x in names if x in types and types[x].is_narrow}

    def _sample(self, names: Sequence[str] | None) -> Any:
        run, lines = self.run, self.run.lines("people", self.rows)
        held = [
            x
            for x in names or run.columns
            if x in run.columns and x not in run.judge.links.computed
        ]
        frame = lines.select(pl.col(run.manifest.columns[x]).alias(x) for x in held).to_pandas()
        return frame.astype(self._dtypes(held))

    def _offset(self, file: Path | None) -> str | None:
        settings = self.run.manifest.settings
        has_it = file is None or file.name in (Path(x).name for x in settings.offset_also_in)
        return settings.offset if has_it else None

    def _judge(self, model: Model, file: Path | None) -> Judge:
        run, settings = self.run, self.run.manifest.settings
        added, links = [x for x in model.derived if x not in run.model.index], run.judge.links
        wide = run.model.with_columns(dict.fromkeys(added))
        links = replace(
            links,
            derived={**links.derived, **model.derived},
            helpers=(*links.helpers, *added),
            of_models=(*links.of_models, *added),
            curves={**links.curves, **model.curves},
        )
        laid_out = model.with_offset(self._offset(file)).beside(wide)
        others = tuple(other.beside(wide) for other in run.judge.others)
        with suppress(InputError):
            if not any(mismatches(model, run.model, settings.decision, "")):
                return Judge(laid_out, make_decision(model, settings.decision), links, others)
        return self._of_another_kind(
            Judge(laid_out, Decision(model.link), replace(links, threshold=None)), file
        )

    def _of_another_kind(self, judge: Judge, file: Path | None) -> Judge:
        """Its better side is the one that agrees with the run's model. `model` sets its cut-off."""
        model, own = judge.model, self.run.model.score(self.people)
        scores = model.score(self._people(judge))
        side = self.run.judge.edges(self.people, own)[0]
        agreement = stats.spearmanr(scores, own * side, nan_policy="omit").statistic
        if not abs(agreement) >= LEAST_AGREEMENT:
            raise InputError(
                f"{file and file.name} is of another kind than the run's model, and ranks people "
                "so differently that it is unclear which of its scores are the good ones."
            )
        middle = float(Decision(model.link).prediction(np.nanmedian(scores)))
        target = None if model.classes else (middle, np.inf) if agreement > 0 else (-np.inf, middle)
        decision = Decision(model.link, bool(agreement > 0 or target), target=target)
        return replace(judge, decision=decision.by(model))

    def _people(self, judge: Judge) -> np.ndarray:
        """With the columns that a candidate works out for itself."""
        added = len(judge.model.features) - self.people.shape[1]
        wide = np.pad(self.people, ((0, 0), (0, added))) if added else self.people
        return with_own_columns(judge.model, wide, judge.links.types)

    def model(self, candidate: Candidate) -> Model:
        """Its intercept is moved until it approves as many as the run's, as far as ties allow."""
        model = self._unmoved(candidate)
        if candidate == Candidate():
            return model
        judge = self._judge(model, candidate.file)
        scores = judge.model.score(people := self._people(judge))
        side, edges = judge.edges(people, scores)
        can_pass = judge.approves(people, side * 1e300)  # no knock-out stops them
        shortfalls, counts = np.unique((side * (edges - scores))[can_pass], return_inverse=True)
        approved = np.cumsum(np.bincount(counts, self.weight[can_pass]))
        wanted = self.weight @ self.run.judge.approves(self.people)
        if len(shortfalls) < 2:
            return model
        last = int(np.argmin(np.abs(approved[:-1] - wanted)))
        return replace(
            model, intercept=model.intercept + float(side[0] * shortfalls[last : last + 2].mean())
        )

    @cached_property
    def weight(self) -> np.ndarray:
        if self.run.manifest.settings.population.weight is None:
            return np.ones(len(self.rows))
        return self.run.lines("outcomes", self.rows)[WEIGHT].to_numpy()

    def saved(self, candidate: Candidate) -> bytes:
        return stored_json(self.model(candidate))

    def try_out(self, candidate: Candidate, is_for_choosing: bool, solves: bool = True) -> Tried:
        judge, policy = self._judge(self.model(candidate), candidate.file), self.run.manifest.policy
        people = np.asfortranarray(self._people(judge)[self.half(is_for_choosing)])
        scores = judge.model.score(people)
        side, edges = judge.edges(people, scores)
        merit = side * (scores - edges)
        if not solves:
            status = np.where(judge.approves(people, scores), Status.approved, Status.undecided)
            return Tried(merit, status, np.full(len(people), np.nan))
        rules = tuple(rule for rule in policy.rules if rule.feature in judge.inputs | judge.linked)
        margin = policy.margin * (judge.model.link == self.run.model.link)  # it has a unit
        policy = replace(policy, rules=rules, count=1, margin=margin)
        solution = self.run.solver(policy, judge=judge).solve(people)
        return Tried(merit, solution.status, solution.cost)
