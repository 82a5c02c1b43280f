"""Small changes to a model, each of which a lender could put to use."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from recourse_engine.model.forest import LEAF, Forest
from recourse_engine.model.model import Model
from recourse_engine.model.table import Term


class Edit(NamedTuple):
    kind: Literal["without_feature", "without_term", "monotone"]
    features: tuple[str, ...]


Counts = Mapping[str, np.ndarray]
"""For some numeric features, how many people have an amount in each cell. A code is no amount."""


def edits_of(model: Model, counts: Counts, groups: Collection[str]) -> Iterator[Edit]:
    """A group column that the model reads may be taken out, but never reshaped."""
    if model.head:
        return
    for name in model.shown_inputs if len(model.shown_inputs) > 1 else ():
        yield Edit("without_feature", (name,))
    for term in model.terms:
        names = tuple(model.features[at].name for at in term.features)
        if model.sources.keys() & names or (model.forests and not term.table.any()):
            continue
        if names[1:]:
            yield Edit("without_term", names)
        elif names[0] in counts and names[0] not in groups:
            scores = term.table[term.bins[0]]
            if not np.allclose(_monotone(scores, counts[names[0]]), scores):
                yield Edit("monotone", names)


def edited(model: Model, edit: Edit, counts: Counts) -> Model:
    places = tuple(model.index[name] for name in edit.features)
    if edit.kind == "monotone":
        terms = (
            _reshaped(term, counts[edit.features[0]]) if term.features == places else term
            for term in model.terms
        )
        return replace(model, terms=tuple(terms))
    if edit.kind == "without_term":
        model = replace(model, terms=tuple(t for t in model.terms if t.features != places))
    else:
        quoted = '"' + edit.features[0].replace('"', '""') + '"'
        gone = {*places, *(model.index[x] for x, text in model.derived.items() if quoted in text)}
        terms = (term for term in model.terms if gone.isdisjoint(term.features))
        slopes = tuple(slope for slope in model.slopes if slope.feature not in gone)
        forests = tuple(_without_splits(forest, gone) for forest in model.forests)
        model = replace(model, terms=tuple(terms), slopes=slopes, forests=forests)
        derived = {name: text for name, text in model.derived.items() if name in model.inputs}
        model = replace(model, derived=derived)
    read = {model.index[name] for name in model.inputs}
    gaps = tuple(gap for gap in model.gaps if gap.features[0] in read)
    codes = tuple(each for each in model.reason_codes if read.issuperset(each.features))
    return replace(model, gaps=gaps, reason_codes=codes)


def _without_splits(forest: Forest, features: Collection[int]) -> Forest:
    """A split on them gives way to the side that most people took, whose mean is nearer its own."""
    nodes = forest.nodes

    def heir(at: int) -> int:
        while nodes["feature"][at] in features:
            sides = nodes["left"][at] + np.arange(2)
            at = sides[np.abs(nodes["value"][sides] - nodes["value"][at]).argmin()]
        return at

    order, lefts, roots = list[int](), list[int](), []
    for root in forest.roots.tolist():
        roots.append(len(order))
        order.append(heir(root))
        while len(lefts) < len(order):
            node = nodes[order[len(lefts)]]
            lefts.append(len(order) * (node["feature"] != LEAF))
            order += [heir(node["left"] + side) for side in (0, 1) if node["feature"] != LEAF]
    kept = nodes[order]
    kept["left"] = lefts
    return replace(forest, nodes=kept, roots=np.array(roots, np.int32))


def _reshaped(term: Term, counts: np.ndarray) -> Term:
    scores = _monotone(term.table[term.bins[0]], counts)
    return Term(term.features, scores, (np.arange(len(scores)),))


def _monotone(scores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The nearest shape that only rises or only falls. A cell with a count of NaN stays."""
    cells = np.flatnonzero(~np.isnan(counts))
    if len(cells) < 3:
        return scores
    weights = counts[cells] + 1e-3
    fits = [
        isotonic_regression(scores[cells], weights=weights, increasing=up).x for up in (True, False)
    ]
    shape = scores.copy()
    shape[cells] = min(fits, key=lambda fit: float(weights @ (fit - scores[cells]) ** 2))
    return shape
