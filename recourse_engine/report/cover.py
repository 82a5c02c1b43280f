"""Which other counts must be hidden, so that a small one can't be worked out from the totals.

A table and its totals form a network. People flow from the start to a row's total, on through a
cell to a column's total, and then to the end. Moving people round a loop of hidden counts changes
nothing that is shown. A small count is covered once such loops could lift it until it is no longer
small: the reader can't tell that table from the true one.
"""

import heapq
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from recourse_engine.analysis.groups import Group

START, END = Group("", "start"), Group("", "end")


class Arc(NamedTuple):
    """A group's count, as an arc of the network."""

    tail: Group
    head: Group
    size: float
    room: float  # how far it can grow without changing a figure that is shown
    people: float  # what hiding it costs the reader


Step = tuple[Group, int]
"""A group, and 1 if its count grows or -1 if it shrinks."""


class Network:
    def __init__(self, counts: Mapping[Group, Arc]) -> None:
        self.counts = counts
        self.exits: dict[Group, list[tuple[Step, Group]]] = defaultdict(list)
        for group, count in counts.items():
            self.exits[count.tail].append(((group, 1), count.head))
            self.exits[count.head].append(((group, -1), count.tail))

    def cover(self, small: Group, enough: float, hidden: set[Group]) -> None:
        """Adds to `hidden` until the small count could be `enough`; all, if it never could."""
        hidden.add(small)
        moved: dict[Group, float] = defaultdict(float)
        lacking = enough - self.counts[small].size
        while lacking > 0:
            loop = self._cheapest_loop(small, moved, hidden)
            if loop is None:
                hidden.update(self.counts)
                return
            people = min(self._slack(step, moved) for step in loop)
            for group, sign in loop:
                moved[group] += sign * people
                hidden.add(group)
            lacking -= people

    def _slack(self, step: Step, moved: Mapping[Group, float]) -> float:
        group, sign = step
        count = self.counts[group]
        return (count.room if sign > 0 else count.size) - sign * moved.get(group, 0.0)

    def _cheapest_loop(
        self, small: Group, moved: Mapping[Group, float], hidden: set[Group]
    ) -> list[Step] | None:
        """Dijkstra's search, from the small count's head back to its tail."""
        goal, seen = self.counts[small].tail, set()
        queue: list[tuple[float, bool, Group, list[Step]]] = [
            (0.0, True, self.counts[small].head, [])
        ]
        while queue:
            cost, _, node, steps = heapq.heappop(queue)
            if node == goal:
                return steps
            if node in seen:
                continue
            seen.add(node)
            for step, beyond in self.exits[node]:
                if step[0] != small and beyond not in seen and self._slack(step, moved) > 1e-9:
                    price = 0.0 if step[0] in hidden else self.counts[step[0]].people
                    heapq.heappush(queue, (cost + price, beyond != goal, beyond, [*steps, step]))
        return None
