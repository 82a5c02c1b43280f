"""Shares out a run's work. It is counted in nodes, of which a core does some 40,000 a second."""

from typing import TYPE_CHECKING

import numpy as np

from recourse_engine.store.manifest import Manifest

if TYPE_CHECKING:
    from recourse_engine.solve.solver import Solver

PARTITIONS_WANTED = 32
PARTITION_ROWS, PARTITION_NODES = (4_000, 50_000), (12_000, 5_000_000)
"""The least and the most. Whichever gives fewer rows holds."""
FEWEST_ROWS = 8
PILOT_PEOPLE, PILOT_LIMIT, PILOT_NODES = 64, 3_000, 12_000
WHAT_IF_PEOPLE, WHAT_IF_NODES, WHAT_IF_SHARE = (100, 10_000), 400_000, 1 / 50
BARRIER_SOLVES = 30_000


def partition_rows(rows: int, nodes_a_row: float = 0.0) -> int:
    least, most = (
        min(by_rows, round(nodes / max(nodes_a_row, 1e-9)))
        for by_rows, nodes in zip(PARTITION_ROWS, PARTITION_NODES, strict=True)
    )
    return max(min(max(-(-rows // PARTITIONS_WANTED), least), most), FEWEST_ROWS)


def nodes_a_row(solver: "Solver", people: np.ndarray) -> float:
    """Solves a few of a sample of the people, to learn how hard they are."""
    refused = np.flatnonzero(~solver.judge.approves(people))
    chosen = np.random.default_rng(0).permutation(refused)[:PILOT_PEOPLE]
    solver, work = solver.within(min(solver.goal.node_limit, PILOT_LIMIT)), list[int]()
    while sum(work) < PILOT_NODES and len(some := chosen[len(work) : 2 * len(work) + 2]):
        work += solver.solve(np.asfortranarray(people[np.sort(some)])).work.tolist()
    return sum(work) / len(work) * len(refused) / len(people) if work else 0.0


def samples(manifest: Manifest, refused: int, stuck: int, nodes: int) -> dict[str, int]:
    """As the manifest names them. The counts are those of everyone's first try."""
    fewest, most = WHAT_IF_PEOPLE
    affordable = max(WHAT_IF_NODES, WHAT_IF_SHARE * nodes) * refused / max(nodes, 1)
    wanted = manifest.settings.what_if.sample or min(max(round(affordable), fewest), most)
    for_barriers = BARRIER_SOLVES * refused // max(stuck * len(manifest.barriers), 1)
    return {"what_if_sample": wanted, "barrier_sample": min(wanted, max(for_barriers, 1))}
