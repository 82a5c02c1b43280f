"""A seeded sample of rows that doesn't depend on how the rows are partitioned."""

import numpy as np

from recourse_engine.analysis.outcomes import Count, counted_as
from recourse_engine.store.stored_run import StoredRun, status_codes


def lottery(rows: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each row: the SplitMix64 generator at that row's place."""
    state = (rows.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(
        seed
    )
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((state ^ (state >> np.uint64(31))) >> np.uint64(11)) / 2.0**53


def in_sample(rows: np.ndarray, population: int, wanted: int, seed: int) -> np.ndarray:
    """Picks about `wanted` of `population` rows, or all of them if there are no more."""
    return lottery(rows, seed) < wanted / max(population, 1)


def sampled_rows(
    run: StoredRun, among: Count, wanted: int, drawn: Count | None = None
) -> np.ndarray:
    """About so many of the rows that have a status of this kind, or at that rate of another."""
    status = np.concatenate([status_codes(part) for part in run.parts("outcomes", ["status"])])
    rows, count = (
        np.flatnonzero(counted_as(drawn or among, status)),
        counted_as(among, status).sum(),
    )
    return rows[in_sample(rows, int(count), wanted, run.manifest.settings.seed)]
