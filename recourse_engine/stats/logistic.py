"""Logistic regression that stays honest where some columns decide the outcome outright."""

import math
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

CERTAIN, COLLINEAR, MOST_REFITS = 1e-6, 1e-9, 4


class Fit(NamedTuple):
    coefficients: np.ndarray
    errors: np.ndarray
    """Both are NaN for a column whose effect the data can't pin down."""
    is_informative: np.ndarray
    """By row. The others' outcomes follow from their columns with certainty."""
    directions: np.ndarray
    """The coefficients with those rows too. Some of them head for infinity."""
    deviance: float


def logistic_fit(columns: np.ndarray, hits: np.ndarray, weight: np.ndarray | None = None) -> Fit:
    """Of two columns that say the same, the earlier is kept. Under weights, errors are robust.

    Where the likelihood has no maximum, this is the fit that it tends to: that of the rows which
    no combination of the columns predicts perfectly.
    """
    rows = np.ones(len(hits), bool)
    coefficients, errors, deviance, chances = _fit(columns, hits, weight)
    directions = np.nan_to_num(coefficients)
    for _ in range(MOST_REFITS):
        if not (is_certain := np.abs(chances - hits[rows]) < CERTAIN).any():
            break
        rows[rows] = ~is_certain
        some = None if weight is None else weight[rows]
        coefficients, errors, _, chances = _fit(columns[rows], hits[rows], some)
    return Fit(coefficients, errors, rows, directions, deviance)


def ratio_test(without: Fit, whole: Fit) -> float:
    """The p-value of the one column that the first fit lacks."""
    return float(special.chdtrc(1, max(without.deviance - whole.deviance, 0.0)))


def _fit(
    columns: np.ndarray, hits: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    from statsmodels.genmod import families, generalized_linear_model  # slow to import

    coefficients, errors = np.full((2, columns.shape[1]), math.nan)
    if not len(hits):
        return coefficients, errors, 0.0, np.zeros(0)
    kept, shares = _independent(columns), None if weight is None else weight / weight.mean()
    with warnings.catch_warnings(action="ignore"):  # of separation, which the caller finds
        model = generalized_linear_model.GLM(
            hits, columns[:, kept], families.Binomial(), var_weights=shares
        )
        fit = partial(model.fit, tol=1e-7, cov_type="nonrobust" if weight is None else "HC0")
        found = fit(maxiter=60)
        deviances = found.fit_history["deviance"][2:]
        if not found.deviance < np.nanmin(deviances) + 0.01:  # separation can make it run wild
            found = fit(maxiter=int(np.nanargmin(deviances)) + 1)
        coefficients[kept], errors[kept] = found.params, found.bse
        return coefficients, errors, float(found.deviance), np.asarray(found.fittedvalues)


def _independent(columns: np.ndarray) -> list[int]:
    """Those that are no combination of the ones before."""
    rest = columns.T @ columns
    sizes, kept = rest.diagonal().copy(), []
    for at, size in enumerate(sizes):
        if rest[at, at] > COLLINEAR * size:
            kept.append(at)
            rest -= np.outer(rest[at], rest[at]) / rest[at, at]
    return kept
