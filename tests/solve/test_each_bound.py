"""Each bound of the search does real work in a case that agrees with brute force.

The kernels run as plain Python here, so that their steps can be watched.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_each_bound_is_reached_and_loses_no_plan(tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__, tmp_path]
    subprocess.run(command, env=environment, check=True)


def watch(reached):
    from recourse_engine.solve import tables
    from recourse_engine.solve.search import bounding, depth_first, examine
    from recourse_engine.solve.search.proof import messages, witnesses
    from recourse_engine.solve.search.proof.trees import leaves, planting, sweep

    def options(scratch):
        return sum(span.stop - span.start for span in scratch.spans[scratch.state[0].depth])

    def on(module, name, counts, before=lambda *given: None):
        step = getattr(module, name)

        def watched(*given):
            earlier, result = before(*given), step(*given)
            reached[name] += bool(counts(earlier, *given))
            return result

        setattr(module, name, watched)
        reached[name] = 0

    def is_rough(_, scratch, trees):
        return scratch.nodes[scratch.state[0].depth].grove.is_rough

    tables.LARGE_MODEL, planting.MOST_LEAVES = 0, 27
    on(leaves, "_pack", lambda *_: True)
    on(leaves, "_fold", lambda *_: True)
    on(messages, "_update_pair", lambda *_: True)
    on(messages, "_share_synergy", lambda _, t, scratch, p: scratch.zones["synergy"].any())
    on(sweep, "_hand_over", lambda _, goal, scratch, trees: trees.positions["holes"].any())
    on(bounding, "plant_trees", is_rough)
    on(bounding, "seek_tolls", lambda _, t, links, scratch: links.sums["multiple"].any())
    on(depth_first, "build_root", lambda _, *given: given[4].state[0].has_unlisted)
    on(examine, "drop_dominated", lambda n, g, x, t: options(x) < n, lambda g, x, t: options(x))
    on(witnesses, "_take_witnesses", lambda *_: True)


def linked_forest(folder):
    """Two payments lower one balance, which a forest reads beside them. Plans must overshoot."""
    from sklearn.ensemble import RandomForestRegressor

    from audits import Solved, write_audit

    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.integers(0, 12, (900, 4)), columns=["a", "b", "c", "owed"]) * 1.0
    signal = data @ [0.2, -0.1, 0.1, -0.3] + rng.normal(size=900)
    forest = RandomForestRegressor(5, max_depth=7, random_state=0).fit(data, signal)
    people = data[(data["owed"] > 7) & (forest.predict(data) < 0)][:4]
    people.to_parquet(folder / "data.parquet")
    rule = {"change": "increase", "step": 1, "range": [0, 11], "scale": 1}
    settings = {
        "data": "data.parquet",
        "decision": {"target": [0.5, np.inf]},
        "plans": {"overshoot": 0.5},
        "features": dict.fromkeys("abc", rule),
        "derived": {"owed": "old.owed - (a - old.a) - (b - old.b)"},
    }
    solved = Solved(write_audit(folder / "audit.toml", settings), folder / "run", forest)
    least = []
    for *old, owed in people.to_numpy(int).tolist():
        moves = np.indices([12 - x for x in old]).reshape(3, -1).T
        after = np.column_stack([moves + old, owed - moves[:, :2].sum(axis=1)])
        wins = forest.predict(pd.DataFrame(after * 1.0, columns=data.columns)) >= 0.5
        within = (moves[:, None] <= moves) & (moves <= 1.5 * moves[:, None])
        holds = (wins | ~within.all(axis=2)).all(axis=1)
        least.append(np.where(holds, moves.sum(axis=1), np.inf).min())
    return solved, least


if __name__ == "__main__":
    from test_hard_searches import Rugged, costs_of
    from test_hard_trees import boosted

    watch(reached := Counter())
    for seed, fit in ((4, None), (5, None), (3, boosted)):
        (folder := Path(sys.argv[1], str(seed))).mkdir()
        case = Rugged(seed, folder, people=1, fit=fit)
        assert costs_of(case.solve()) == pytest.approx(case.least_costs(), rel=1e-7)
    solved, least = linked_forest(Path(sys.argv[1]))
    assert costs_of(solved) == pytest.approx(least) and np.isfinite(least).any()
    assert min(reached.values()) > 0, reached
