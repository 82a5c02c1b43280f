"""Matched pairs for a file review: someone declined, beside someone approved who was no better."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from recourse_engine.analysis.gaps.by_group import FactorValues
from recourse_engine.analysis.groups import Attribute, Group
from recourse_engine.analysis.lender.regression import decided_rows, design, fitted_rows
from recourse_engine.analysis.outcomes import Outcomes
from recourse_engine.stats.logistic import logistic_fit

PAIRS_A_GROUP, TRIED_A_GROUP = 50, 500


class Pair(NamedTuple):
    group: Group
    row: int
    reference_row: int
    distance: float
    """Over the factors' amounts, in standard deviations."""


def matched_pairs(
    outcomes: Outcomes, attribute: Attribute, reference: Group, factors: Sequence[FactorValues]
) -> Iterator[Pair]:
    """The best qualified of each group's declined come first, and nobody is used twice.

    The approved one has the same levels and no better amount. The lender's own decisions say
    which way is better.
    """
    if attribute.is_estimated or not len(rows := decided_rows(outcomes)):
        return
    rows = fitted_rows(rows, attribute, factors)
    columns, is_declined = design(factors, rows), np.asarray(outcomes.take(rows).recorded == 0)
    effects = logistic_fit(columns, is_declined * 1.0).directions
    amounts = slice(1, 1 + sum(factor.amounts is not None for factor in factors))
    faults, risks = columns[:, amounts] * np.sign(effects[amounts]), columns @ effects
    levels = np.column_stack([factor.levels[rows] for factor in factors])
    kinds, labels = np.unique(levels, axis=0, return_inverse=True)[1], attribute.values[rows]
    usual = attribute.labels.index(reference.levels[0])
    for label in np.setdiff1d(labels, usual).tolist():
        declined = np.flatnonzero((labels == label) & is_declined)
        free, found = np.flatnonzero((labels == usual) & ~is_declined), 0
        for person in declined[np.argsort(risks[declined], kind="stable")][:TRIED_A_GROUP]:
            alike = free[kinds[free] == kinds[person]]
            alike = alike[(faults[alike] >= faults[person]).all(axis=1)]
            if len(alike):
                distances = np.linalg.norm(faults[alike] - faults[person], axis=1)
                match, group = (
                    alike[distances.argmin()],
                    Group.of(attribute.name, attribute.labels[label]),
                )
                yield Pair(group, int(rows[person]), int(rows[match]), float(distances.min()))
                free, found = free[free != match], found + 1
            if found == PAIRS_A_GROUP:
                break
