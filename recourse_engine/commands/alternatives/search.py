"""Searches for a fairer model: chooses on one half of a run's people, and reports on the other."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl

from recourse_engine.analysis.gaps import trade_off
from recourse_engine.analysis.gaps.gap import Gap
from recourse_engine.analysis.gaps.trade_off import CandidateGap, Contrasted, Merits, Panel, Tried
from recourse_engine.analysis.groups import OVERALL, Group
from recourse_engine.analysis.metrics import APPROVAL, HEADLINE
from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.analysis.rows import Paired
from recourse_engine.analysis.summary import Summary
from recourse_engine.analysis.tables import Layout
from recourse_engine.commands.alternatives.candidates import Bench, Candidate
from recourse_engine.disclosure.pooling import hosts_in, pooled
from recourse_engine.errors import InputError, Problems
from recourse_engine.places import listing
from recourse_engine.population.facts import OUTCOME
from recourse_engine.report.comparison.alternatives import (
    Alternatives,
    alternatives_page,
    candidate_name,
    verdict,
)
from recourse_engine.report.context import context_of
from recourse_engine.report.wording.names import names_of
from recourse_engine.run.workers import WorkerPool
from recourse_engine.stats.estimates import Normal
from recourse_engine.store import analysed_rows
from recourse_engine.store.folder import parquet_bytes, require_folder, write_new
from recourse_engine.store.stored_run import StoredRun
from recourse_engine.store.summary_files import gate_of, load_summary

PAGE = "alternatives.html"
MOST_EDITS, TRIED_A_ROUND = 3, 5
PRICE_OF_ACCURACY, PRICE_OF_RECOURSE, PRICE_OF_AN_EDIT = 10.0, 2.0, 0.1
"""In shares of the gap: 0.01 of AUC, 5% of the recourse or one more edit must close a tenth."""
FEWEST_PEOPLE = 100
"""Of a group, in the half that is reported on."""
OWN = Candidate()


def alternatives(
    run: StoredRun, out: Path, models: Sequence[Path], most_edited: int, workers: int | None
) -> str:
    """Returns the result in a sentence."""
    _require_possible(run, out)
    bench, whole = Bench(run), load_summary(run)
    given = [Candidate(file=path) for path in dict.fromkeys(models)]
    problems = Problems()
    for candidate in given:
        with problems.collect():
            bench.is_usable(candidate)
    problems.raise_any()
    panel = _panel(bench, whole)
    compared, watched = _comparisons(bench, panel, whole.pooled or whole)
    run.solver(run.manifest.policy).compile()
    with WorkerPool(workers) as pool:

        def try_out(candidates: list[Candidate], is_for_choosing: bool) -> dict[Candidate, Tried]:
            asked = [(run.folder, run.hash, candidate, is_for_choosing) for candidate in candidates]
            return dict(zip(candidates, pool.each(_try_out, asked), strict=True))

        search = _Search(bench, panel.take(bench.half(True)), watched, try_out)
        ranked = search.ranked(given, most_edited)
        if not ranked:
            raise InputError("This kind of model has no edit to try. Name models with --model.")
        tried = try_out([OWN, *ranked], False)
    panel = panel.take(bench.half(False))
    merits, gaps = (
        _merits(bench, panel, tried, watched),
        list(_gaps(panel, tried, compared, watched)),
    )
    offered, gate = sum(search.merits[each] > 0 for each in ranked), gate_of(run, whole)
    found = Alternatives(gate.rows(merits), gate.rows(gaps), offered)
    context = context_of(run, whole)
    saved = pl.when(pl.col("candidate") > 0).then(pl.format("models/{}.json", "candidate"))
    files = {
        "candidates.parquet": parquet_bytes(
            Layout(Merits, omit="group people").frame(merits).with_columns(model=saved)
        ),
        "gaps.parquet": parquet_bytes(Layout(CandidateGap, omit="people").frame(gaps)),
    }
    files |= {f"models/{at}.json": bench.saved(c) for at, c in enumerate(ranked, start=1)}
    for name, content in (files | {PAGE: alternatives_page(found, context)}).items():
        write_new(out / name, content, is_private=name != PAGE)
    return verdict(found, context)


def _require_possible(run: StoredRun, out: Path) -> None:
    require_folder(out)
    problems, settings = Problems(), run.manifest.settings
    if listing(out):
        problems.append(f"{out} is not empty. Choose a new or empty folder.")
    if settings.population.outcome is None:
        problems.append("Accuracy needs population.outcome. Set it, and run the audit again.")
    if not run.manifest.attributes:
        problems.append("The audit names no groups, so it has no gap to narrow.")
    if all(map(math.isfinite, run.manifest.decision.window())):
        problems.append("A target with two ends has no one score that sets the approval rate.")
    problems.raise_any()


@lru_cache(maxsize=1)
def _bench(folder: Path, run_hash: str) -> Bench:
    return Bench(StoredRun.finished(folder))


def _try_out(asked: tuple[Path, str, Candidate, bool]) -> Tried:
    folder, run_hash, candidate, is_for_choosing = asked
    return _bench(folder, run_hash).try_out(candidate, is_for_choosing)


def _panel(bench: Bench, summary: Summary) -> Panel:
    run, membership = bench.run, {}
    frame = run.lines("outcomes", bench.rows)
    for spec in run.manifest.attributes:
        attribute = pooled(analysed_rows.attribute_in(run, frame, spec), hosts_in(summary))
        for at, label in enumerate(attribute.labels):
            shares = attribute.values[:, at] if attribute.is_estimated else attribute.values == at
            membership[Group.of(spec.name, label)] = shares * 1.0
    good = frame[OUTCOME].cast(pl.Float64).to_numpy()
    if any(
        not (good[bench.half(half)] == value).any() for half in (True, False) for value in (0, 1)
    ):
        raise InputError("population.outcome must be good for some people, and bad for others.")
    return Panel(bench.weight, good, membership)


def _comparisons(
    bench: Bench, panel: Panel, summary: Summary
) -> tuple[list[Contrasted], list[Contrasted]]:
    """All that are reported, and those that the search narrows: any findings against a group."""
    half, compared, flagged = bench.half(False), dict[Contrasted, bool](), dict[Contrasted, bool]()
    for gap in summary.table(Gap):
        sizes = [
            panel.membership[g][half].sum() if g in panel.membership else 0 for g in gap.groups
        ]
        is_measured = min(gap.people or 0, gap.reference_people or 0) >= FEWEST_PEOPLE / 2
        if min(sizes) >= FEWEST_PEOPLE and is_measured and gap.metric in HEADLINE:
            which = Contrasted(gap.group, gap.reference, trade_off.METRICS[gap.metric.question])
            compared[which] = True
            flagged |= {which: True} if gap.flagged and gap.is_worse else {}
    if not compared:
        raise InputError(
            f"No two groups have {2 * FEWEST_PEOPLE} people each, which a split in halves needs."
        )
    return list(compared), list(flagged or compared)


@dataclass
class _Search:
    bench: Bench
    panel: Panel
    watched: list[Contrasted]
    try_out: Callable[[list[Candidate], bool], dict[Candidate, Tried]]
    merits: dict[Candidate, float] = field(default_factory=dict)

    def ranked(self, given: list[Candidate], most_edited: int) -> list[Candidate]:
        """Greedy: the best edits so far are tried with each of the next best single ones."""
        own = self.try_out([OWN], True)[OWN]
        singles = list(self.bench.single_edits())
        room = most_edited - min((MOST_EDITS - 1) * TRIED_A_ROUND, most_edited // 5)
        singles = self._likeliest(singles, room) if len(singles) > room else singles
        self._measure([*given, *singles], own)
        singles.sort(key=lambda candidate: -self.merits[candidate])
        best, left = singles[0] if singles else OWN, most_edited - len(singles)
        while singles and len(best.edits) < MOST_EDITS:
            touched = {name for edit in best.edits for name in edit.features}
            apart = (c for c in singles if touched.isdisjoint(c.edits[0].features))
            longer = [
                c
                for c in (Candidate(best.edits + c.edits) for c in apart)
                if self.bench.is_usable(c)
            ]
            longer = longer[: min(left, TRIED_A_ROUND)]
            self._measure(longer, own)
            if not longer:
                break
            best, left = max(longer, key=self.merits.__getitem__), left - len(longer)
        return sorted(self.merits, key=lambda candidate: -self.merits[candidate])

    def _likeliest(self, singles: list[Candidate], count: int) -> list[Candidate]:
        """Without solving. First come edits that narrow the approval gaps, or touch a lever."""
        approvals = list(dict.fromkeys(w._replace(metric=APPROVAL) for w in self.watched))
        own, run = self.bench.try_out(OWN, True, solves=False), self.bench.run
        movable = run.judge.movable(run.manifest.policy.features)

        def promise(candidate: Candidate) -> float:
            tried, (edit,) = self.bench.try_out(candidate, True, solves=False), candidate.edits
            is_lever = not edit.features[1:] and edit.features[0] in movable
            return self._merit(tried, own, approvals) + is_lever * PRICE_OF_AN_EDIT

        return sorted(singles, key=lambda candidate: -promise(candidate))[:count]

    def _measure(self, candidates: list[Candidate], own: Tried) -> None:
        for candidate, tried in self.try_out(candidates, True).items():
            more_edits = len(candidate.edits[1:])
            self.merits[candidate] = (
                self._merit(tried, own, self.watched) - PRICE_OF_AN_EDIT * more_edits
            )

    def _merit(self, tried: Tried, own: Tried, among: list[Contrasted]) -> float:
        settings = self.bench.run.manifest.settings.statistics
        after, before = (
            trade_off.largest_gap(t, self.panel, among, settings).value for t in (tried, own)
        )
        lost = trade_off.auc(own, self.panel).value - trade_off.auc(tried, self.panel).value
        rates = [trade_off.recourse_rate(each, self.panel).value for each in (own, tried)]
        taken = np.fmax(1 - rates[1] / rates[0], 0) if rates[0] else 0.0
        merit = (
            (before - after) / max(before, 1.0)
            - PRICE_OF_ACCURACY * lost
            - PRICE_OF_RECOURSE * taken
        )
        return -math.inf if math.isnan(merit) else float(merit)


def _merits(
    bench: Bench, panel: Panel, tried: dict[Candidate, Tried], watched: list[Contrasted]
) -> list[Merits]:
    settings, rows = bench.run.manifest.settings.statistics, []

    def paired(measure: Callable[[Tried, Panel], Normal], each: Tried) -> Paired:
        return Paired.of(measure(each, panel), measure(tried[OWN], panel))

    for at, (candidate, each) in enumerate(tried.items()):
        unproven = (
            counted_as(x, each.status).sum() for x in (Count.undecided, Count.plan_unproven)
        )
        merits = Merits(
            group=OVERALL,
            people=len(panel.weight),
            candidate=at,
            name=candidate_name(*candidate, names_of(bench.run)),
            unproven=int(sum(unproven)),
            approval_rate=paired(trade_off.approval_rate, each),
            recourse_rate=paired(trade_off.recourse_rate, each),
            auc=paired(trade_off.auc, each),
            accuracy=paired(trade_off.accuracy, each),
            largest_gap=paired(
                partial(trade_off.largest_gap, among=watched, settings=settings), each
            ),
        )
        rows.append(merits)
    gaps = np.nan_to_num([x.largest_gap.figure.value for x in rows], nan=math.inf).tolist()
    marks = trade_off.unbeaten(gaps, [x.auc.figure.value for x in rows])
    return [replace(row, unbeaten=mark) for row, mark in zip(rows, marks, strict=True)]


def _gaps(
    panel: Panel,
    tried: dict[Candidate, Tried],
    compared: list[Contrasted],
    watched: list[Contrasted],
) -> Iterator[CandidateGap]:
    for (at, each), which in product(enumerate(tried.values()), compared):
        pair = (trade_off.gap(x, panel, which) for x in (each, tried[OWN]))
        gap = Paired.of(next(pair), next(pair), is_log=not which.metric.is_rate)
        yield CandidateGap(candidate=at, watched=which in watched, gap=gap, **which._asdict())
