"""Why each person was refused: where they fall furthest below other people.

Regulation B's commentary on 1002.9(b)(2) offers two sets of others: the just approved, or everyone.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from recourse_engine.model.model import Model
from recourse_engine.policy.judge import Judge

MOST_REASONS = 4
NEAREST_SHARE, FEWEST_OTHERS = 0.1, 30
ROUNDING = 1e-9
NO_REASON = -1
PROBES = np.linspace(0.1, 0.9, 9)
Source = Literal["reference", "data", "model"]


@dataclass(frozen=True)
class Baseline:
    """What reasons are measured from."""

    parts: dict[str, float]
    """Each feature's mean part of the score."""
    source: Source
    usual: dict[str, float] = field(default_factory=dict)
    """As in `Model`, but from the same source."""
    amounts: dict[str, list[float]] = field(default_factory=dict)
    """The deciles of each numeric input, among the same people."""


def baseline_of(judge: Judge, people: np.ndarray, against: str, source: Source) -> Baseline:
    scores = judge.model.score(people)
    people, scores = people[np.isfinite(scores)], scores[np.isfinite(scores)]
    approved = judge.approves(people, scores)
    if len(people) < FEWEST_OTHERS and not approved.any():
        return _of_the_model(judge)
    model = judge.model.with_usual(people) if judge.model.head else judge.model
    if against == "just_approved":
        people = people[_just_approved(judge, people, scores, approved)]
    means = model.attribution(people).mean(axis=0)
    parts = {name: float(means[model.index[name]]) for name in model.shown_inputs}
    return Baseline(parts, source, dict(model.usual), dict(_deciles(judge, people)))


def _deciles(judge: Judge, people: np.ndarray) -> Iterator[tuple[str, list[float]]]:
    for name in judge.model.shown_inputs:
        values = people[:, judge.model.index[name]]
        amounts = values[judge.links.type_of(name).is_amount(values)]
        if len(amounts) and judge.model.feature(name).levels is None:
            yield name, np.quantile(amounts, PROBES, method="nearest").tolist()


def _just_approved(
    judge: Judge, people: np.ndarray, scores: np.ndarray, approved: np.ndarray
) -> np.ndarray:
    """The tenth of the approved nearest to refusal, or else the refused who came nearest."""
    among = np.flatnonzero(approved) if approved.any() else np.arange(len(people))
    low, high = judge.decision.window()
    distance = np.abs(scores - judge.edges(people, scores)[1])
    if np.isfinite(low + high):
        distance = np.minimum(np.abs(scores - low), np.abs(scores - high))
    count = max(round(NEAREST_SHARE * len(among)), FEWEST_OTHERS)
    return among[np.argsort(distance[among], kind="stable")[:count]]


def _of_the_model(judge: Judge) -> Baseline:
    """With nobody to compare with: its average in training, or else each table's best points."""
    model, parts = judge.model, dict[str, float]()
    best = np.max if judge.decision.window().high == np.inf else np.min
    for term in () if model.is_centred else model.terms:
        for name in (model.features[at].name for at in term.features):
            parts[name] = parts.get(name, 0.0) + float(best(term.table)) / len(term.features)
    return Baseline(parts, "model")


class Reasons(NamedTuple):
    names: list[str]
    """The knock-outs, and then the model's inputs."""
    columns: list[set[str]]
    """What each of those reads."""
    ranked: np.ndarray
    """By (person, rank), a place in `names`, or NO_REASON."""

    def any_reads(self, moved: Mapping[str, np.ndarray | bool]) -> np.ndarray:
        """For each person, whether some reason reads a column that is moved for them."""
        found = np.zeros(len(self.ranked), bool)
        for at, columns in enumerate(self.columns):
            for name in columns & moved.keys():
                found |= (self.ranked == at).any(axis=1) & moved[name]
        return found


def principal_reasons(
    judge: Judge, baseline: Baseline, people: np.ndarray, kinds: np.ndarray | None = None
) -> Reasons:
    """Of refused people. Every failed knock-out comes first, and a failed score has a reason too.

    `kinds` is by (person, input). Inputs of one kind are one reason, under the worst one's name.
    """
    model, inputs, scores = judge.model, judge.model.shown_inputs, judge.model.score(people)
    shortfalls = _shortfalls(model, baseline, people) * judge.edges(people, scores)[0][:, None]
    shortfalls = shortfalls if kinds is None else _summed_by_kind(shortfalls, kinds)
    if inputs:
        worst = np.arange(len(people)), shortfalls.argmax(axis=1)
        shortfalls[worst] = np.maximum(shortfalls[worst], 2 * ROUNDING)
    shortfalls[judge.scores_pass(people, scores)] = 0.0
    knock_outs = list(judge.failures(people, people, ("require",)))
    failed = [np.where(fails, np.inf, 0.0) for _, fails in knock_outs]
    shortfalls = np.column_stack([*failed, shortfalls])
    counts = np.maximum(np.isposinf(shortfalls).sum(axis=1) + 1, MOST_REASONS)
    ranked = np.argsort(-shortfalls, axis=1, kind="stable")[:, : counts.max(initial=1)]
    is_past = np.arange(ranked.shape[1]) >= counts[:, None]
    ranked[is_past | (np.take_along_axis(shortfalls, ranked, axis=1) <= ROUNDING)] = NO_REASON
    reads = judge.formulas.program.reads
    columns: list[Collection[str]] = [
        [model.features[at].name for at in reads[check.register]] for check, _ in knock_outs
    ]
    return Reasons(
        [*(check.name for check, _ in knock_outs), *inputs],
        [*map(set, columns), *({name} for name in inputs)],
        ranked,
    )


def _shortfalls(model: Model, baseline: Baseline, people: np.ndarray) -> np.ndarray:
    model, inputs = replace(model, usual=baseline.usual or model.usual), model.shown_inputs
    shares = model.attribution(people)[:, [model.index[name] for name in inputs]]
    return np.array([baseline.parts.get(name, 0.0) for name in inputs]) - shares


def _summed_by_kind(shortfalls: np.ndarray, kinds: np.ndarray) -> np.ndarray:
    summed = np.full(shortfalls.shape, -np.inf)
    for kind in np.unique(kinds):
        columns = np.flatnonzero((kinds == kind).any(axis=0))
        is_of_kind, own = kinds[:, columns] == kind, shortfalls[:, columns]
        who = np.flatnonzero(is_of_kind.any(axis=1))
        worst = columns[np.where(is_of_kind, own, -np.inf).argmax(axis=1)]
        summed[who, worst[who]] = (own * is_of_kind).sum(axis=1)[who]
    return summed


def better_side(judge: Judge, baseline: Baseline, people: np.ndarray, name: str) -> np.ndarray:
    """1 where the others' higher amounts of this input would help most, -1 for lower ones, or 0.

    A model often scores rare amounts oddly. So with no others, only one side may help at all.
    """
    at, model = judge.model.index[name], judge.model
    values, kind = people[:, at], judge.links.type_of(name)
    side = judge.edges(people, model.score(people))[0]
    if model.derived:
        judge = judge.deriving({*judge.links.of_models} - {name})
    else:
        model = model.reading(name)
    scores, (higher, lower) = model.score(people), np.zeros((2, len(people)))
    amounts, cuts = Counter(baseline.amounts.get(name, ())), model.features[at].usual_cuts
    for probe, weight in [*amounts.items()] or _probes(cuts, values):
        tried = people.copy(order="F")
        tried[:, at] = np.where(kind.is_amount(np.asarray(probe)), probe, values)
        tried = judge.after(people, tried) if model.derived else tried
        gain = weight * np.maximum(np.nan_to_num((model.score(tried) - scores) * side, posinf=0), 0)
        higher, lower = higher + gain * (probe > values), lower + gain * (probe < values)
    is_known = kind.is_amount(values) & (bool(amounts) | (np.minimum(higher, lower) == 0))
    return np.sign(higher - lower) * is_known


def _probes(cuts: np.ndarray, values: np.ndarray) -> list[tuple[float | np.ndarray, int]]:
    spread = np.quantile(cuts, [0, *PROBES, 1], method="nearest") if len(cuts) else cuts
    near = (values + share * np.where(values == 0, 2.0, np.abs(values)) for share in (-0.5, 0.5))
    return [(probe, 1) for probe in (*{*spread, *np.nextafter(spread[:1], -np.inf)}, *near)]
