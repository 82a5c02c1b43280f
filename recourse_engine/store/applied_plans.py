"""Applies a run's stored plans to its stored people."""

from typing import NamedTuple

import numpy as np
import polars as pl

from recourse_engine.model.additive import Model
from recourse_engine.store.stored_run import StoredRun, new_values


class Applied(NamedTuple):
    plans: pl.DataFrame
    """Each plan's row, its number, its count of changes and its cost."""
    after: np.ndarray
    """For each plan, the person as it leaves them."""


def apply_plans(
    run: StoredRun, people: pl.DataFrame, changes: pl.DataFrame, model: Model
) -> Applied:
    """`people` is a whole partition. `model` may be another run's."""
    keys = ["row", "plan"]
    plans = changes.group_by(keys).agg(changes=pl.len(), cost=pl.col("cost").sum()).sort(keys)
    changes = changes.join(plans.select(keys).with_row_index("at"), on=keys)
    after = run.people(people[np.searchsorted(people["row"], plans["row"])], model)
    for (name,), lines in changes.group_by("feature"):
        if name in model.inputs:
            after[lines["at"].to_numpy(), model.index[name]] = new_values(lines, model, name)
    return Applied(plans, after)
