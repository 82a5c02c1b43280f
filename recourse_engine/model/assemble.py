"""From the tables of any file format to a `Model`'s features and terms."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recourse_engine import limits
from recourse_engine.errors import InputError, listed
from recourse_engine.model.feature import Feature
from recourse_engine.model.table import Term

Binning = np.ndarray | Mapping[str, int]
"""Cuts, or each level's bin. Bin 0 is for missing values and the last for unknown ones."""


class RawFeature(NamedTuple):
    name: str
    levels: tuple[str, ...] | None
    ordered: bool = False


class RawTerm(NamedTuple):
    features: tuple[int, ...]
    binnings: tuple[Binning, ...]
    table: np.ndarray


def assemble(
    raw_features: Sequence[RawFeature], raw_terms: Sequence[RawTerm]
) -> tuple[tuple[Feature, ...], tuple[Term, ...]]:
    limits.require_at_most(len(raw_features), limits.FEATURES, "features in the model")
    if twice := [name for name, n in Counter(f.name for f in raw_features).items() if n > 1]:
        raise InputError(f"The model has two features named {listed(twice)}.")
    binnings: list[list[Binning]] = [[] for _ in raw_features]
    for term in raw_terms:
        _check_term(term, [raw_features[at].name for at in term.features])
        for at, binning in zip(term.features, term.binnings, strict=True):
            binnings[at].append(binning)
    features = tuple(map(_feature, raw_features, binnings))
    cells = sum(term.table.size for term in raw_terms)
    limits.require_at_most(cells, limits.TABLE_CELLS, "table cells in the model")
    return features, tuple(_term(term, features) for term in raw_terms)


def _bin_count(binning: Binning) -> int:
    if isinstance(binning, np.ndarray):
        return len(binning) + 3
    return max(binning.values(), default=0) + 2


def _check_term(term: RawTerm, names: list[str]) -> None:
    where = f"The model's term for {listed(names)}"
    if not names or len(set(names)) < len(names):
        raise InputError(f"{where} must name each of its features once.")
    if term.table.shape != tuple(map(_bin_count, term.binnings)):
        raise InputError(f"{where} has a table that doesn't match its bins.")
    if not np.isfinite(term.table).all():
        raise InputError(f"{where} has scores that are not finite numbers.")
    for cuts in term.binnings:
        if isinstance(cuts, np.ndarray) and (np.isnan(cuts).any() or (np.diff(cuts) < 0).any()):
            raise InputError(f"{where} has cuts that are not in rising order.")


def _feature(raw: RawFeature, binnings: list[Binning]) -> Feature:
    if raw.levels is None:
        cuts = np.unique(np.concatenate([np.empty(0), *map(np.asarray, binnings)]))
    else:
        cuts = np.arange(len(raw.levels)) + 0.5
    limits.require_at_most(len(cuts), limits.BINS, f"bins in the feature {raw.name!r}")
    return Feature(raw.name, cuts, raw.levels, raw.ordered)


def _term(raw: RawTerm, features: tuple[Feature, ...]) -> Term:
    axes = zip(raw.features, raw.binnings, strict=True)
    return Term(raw.features, raw.table, tuple(_bins(features[at], b) for at, b in axes))


def _bins(feature: Feature, binning: Binning) -> np.ndarray:
    if isinstance(binning, np.ndarray):
        lower_ends = np.concatenate([[-np.inf], feature.cuts])
        return np.concatenate([[0], np.searchsorted(binning, lower_ends, side="right") + 1])
    unknown = _bin_count(binning) - 1
    return np.array([0, *(binning.get(level, unknown) for level in feature.levels or ()), unknown])
