"""A proof must not rest on a hint. The search runs as plain Python, to let hints be swapped."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest


def test_a_proof_survives_hints_that_are_nonsense(tmp_path):
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run([sys.executable, __file__, tmp_path], env=environment, check=True)


def spoil(rng, calls):
    from recourse_engine.solve.search.hints import branching, swaps

    def any_swap(goal, scratch, trees, score, may_climb):
        """Claims that an option taken at random wins approval."""
        calls["swaps"] += 1
        at = rng.integers(len(scratch.levers))
        span = scratch.spans[scratch.state[0].depth, at]
        return swaps.Swap.finishes, at, rng.integers(span.start, span.stop)

    def any_doubt(tables, scratch):
        calls["splits"] += 1
        for lever in scratch.levers:
            lever.doubt = rng.random()

    swaps._best_swap, branching._measure_doubt = any_swap, any_doubt


if __name__ == "__main__":
    from test_hard_searches import Rugged, costs_of
    from test_hard_trees import boosted

    calls = Counter()
    spoil(np.random.default_rng(0), calls)
    for seed, fit in ((5, None), (3, None), (4, None), (8, None), (3, boosted)):
        (folder := Path(sys.argv[1], f"{seed}-{fit is None}")).mkdir()
        case = Rugged(seed, folder, people=1 if fit else 3, fit=fit)
        assert costs_of(case.solve()) == pytest.approx(case.least_costs(), rel=1e-7)
    assert min(calls["swaps"], calls["splits"]) > 50, calls
