"""Who belongs to which group."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from recourse_engine.population.attributes import EVERYONE, JOIN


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
    """The people with a level of each of no, one or two attributes."""

    attributes: tuple[str, ...]
    levels: tuple[str, ...]

    @classmethod
    def of(cls, attribute: str, level: str) -> "Group":
        return cls((attribute,), (level,))

    @property
    def parts(self) -> list["Group"]:
        return list(map(Group.of, self.attributes, self.levels))

    @property
    def attribute(self) -> str:
        """As tables have it. Like `label`, it is for display and is no key."""
        return JOIN.join(self.attributes) or EVERYONE

    @property
    def label(self) -> str:
        is_unclear = self.levels[1:] and any(JOIN.strip() in level for level in self.levels)
        return JOIN.join(map(repr if is_unclear else str, self.levels or [EVERYONE]))


OVERALL = Group((), ())
NO_ANSWER = re.compile(
    r"\(missing\)|\(small groups\)|\b(not (provided|available|applicable|stated|given|reported)"
    r"|unknown|undisclosed|no answer|prefer not|free form)\b|^(n/a|missing)$",
    re.IGNORECASE,
)


def is_no_answer(group: Group) -> bool:
    """Such people are of every group, so their gap says little about any."""
    return any(NO_ANSWER.search(level.replace("_", " ")) for level in group.levels)


class Split(NamedTuple):
    """The groups of one attribute, or of a pair."""

    attributes: tuple[str, ...]
    groups: tuple[Group, ...]
    reference: Group | None
    """None if it is hidden."""
    is_estimated: bool

    def record(self) -> dict[str, Any]:
        return {
            "attribute": Group(self.attributes, ()).attribute,
            "parts": self.attributes,
            "estimated": self.is_estimated,
            "reference": self.reference and self.reference.label,
            "groups": {group.label: group.levels for group in self.groups},
        }


class Pool(NamedTuple):
    """A group that holds others, which are too small to be shown."""

    guests: int
    has_host: bool
    """Whether it is a group of the data too, and not only the small ones together."""


class Members(NamedTuple):
    group: Group
    people: np.ndarray
    weights: np.ndarray | None


Grouping = tuple[int, ...]
"""The attributes that split the people: none, one, or the two of an intersection."""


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
        yield Members(OVERALL, np.arange(count, dtype=np.uint32), None)
        return
    names = tuple(attribute.name for attribute in parts)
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
            yield Members(Group(names, labels), people, weights)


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
