"""Who belongs to which group."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

EVERYONE = "(all)"
MISSING = "(missing)"
JOIN = " × "
POOLED_WITH = " (with "
Line = dict[str, Any]
"""Of a summary table."""


@dataclass(frozen=True, eq=False)
class Attribute:
    name: str
    labels: tuple[str, ...]
    """The last is for people with no value."""
    values: np.ndarray
    """Each person's label index, or by (person, label) the probability of belonging."""

    @property
    def is_estimated(self) -> bool:
        return self.values.ndim == 2

    def take(self, people: np.ndarray | slice) -> Self:
        return replace(self, values=self.values[people])


class Group(NamedTuple):
    attribute: str
    label: str


class Members(NamedTuple):
    group: Group
    levels: tuple[str, ...]
    people: np.ndarray
    weights: np.ndarray | None


Grouping = tuple[int, ...]
"""The attributes that split the people: none, one, or the two of an intersection."""

OVERALL = Group(EVERYONE, EVERYONE)


def keyed(group: Group, **columns: Any) -> Line:
    return {"attribute": group.attribute, "group": group.label, **columns}


def groupings(attribute_count: int, intersect: bool) -> list[Grouping]:
    sizes = (0, 1, 2) if intersect else (0, 1)
    return [
        grouping
        for size in sizes
        for grouping in itertools.combinations(range(attribute_count), size)
    ]


def members(attributes: Sequence[Attribute], grouping: Grouping, count: int) -> Iterator[Members]:
    """The groups that hold any of `count` people. Everyone together is always one."""
    parts = [attributes[at] for at in grouping]
    if not parts:
        yield Members(OVERALL, (), np.arange(count, dtype=np.uint32), None)
        return
    name = JOIN.join(attribute.name for attribute in parts)
    joined = list(map(JOIN.join, itertools.product(*(attribute.labels for attribute in parts))))
    quoted = repr if len(set(joined)) < len(joined) else str  # a level may hold the sign itself
    by_known_levels = _split([a for a in parts if not a.is_estimated], count)
    for levels in itertools.product(*(range(len(attribute.labels)) for attribute in parts)):
        chosen = list(zip(parts, levels, strict=True))
        people = by_known_levels[tuple(level for a, level in chosen if not a.is_estimated)]
        weights = None
        if shares := [a.values[people, level] for a, level in chosen if a.is_estimated]:
            product = np.prod(shares, axis=0)
            people, weights = people[product > 0], product[product > 0]
        if len(people):
            labels = tuple(attribute.labels[level] for attribute, level in chosen)
            yield Members(Group(name, JOIN.join(map(quoted, labels))), labels, people, weights)


def all_members(
    attributes: Sequence[Attribute], splits: Sequence[Grouping], count: int
) -> Iterator[Members]:
    return itertools.chain.from_iterable(members(attributes, split, count) for split in splits)


def _split(attributes: list[Attribute], count: int) -> dict[tuple[int, ...], np.ndarray]:
    sizes = [len(attribute.labels) for attribute in attributes]
    codes = np.zeros(count, np.uint16)
    for attribute, size in zip(attributes, sizes, strict=True):
        codes = codes * np.uint16(size) + attribute.values
    order = np.argsort(codes, kind="stable").astype(np.uint32)
    ends = np.cumsum(np.bincount(codes, minlength=math.prod(sizes)))
    return dict(zip(itertools.product(*map(range, sizes)), np.split(order, ends[:-1]), strict=True))
