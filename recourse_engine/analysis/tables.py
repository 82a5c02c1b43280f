"""A table of the summary, and its rows as a frame. docs/run-folder.md explains the columns."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from operator import attrgetter
from types import NoneType
from typing import Any, Generic, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

import polars as pl

from recourse_engine.analysis.groups import Group
from recourse_engine.analysis.metrics import Metric
from recourse_engine.analysis.rows import Figure, Paired, Row
from recourse_engine.declarations import declared_in

R = TypeVar("R", bound=Row)
Source = TypeVar("Source")
Tables = dict[type[Row], list[Any]]
TYPES: dict[type, Any] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
UNSTORED = {"stored": False}
"""The metadata of a field that no table has a column for."""


class Column(NamedTuple):
    name: str
    kind: Any
    value_in: Callable[[Any], Any]


class Keys(NamedTuple):
    """What the names in a stored table stand for."""

    groups: Mapping[tuple[str, str], Group]
    metrics: Mapping[str, Metric]


@dataclass(frozen=True)
class Layout(Generic[R]):
    """The columns that rows are stored in."""

    row: type[R]
    main: str = field(default="value", kw_only=True)
    """The figure whose interval is named plain `low` and `high`."""
    stored_as: str = field(default="", kw_only=True)
    """Another name for that figure's column."""
    omit: str = field(default="", kw_only=True)
    """The fields that are not stored."""

    @cached_property
    def _fields(self) -> dict[str, Any]:
        hints, omitted = get_type_hints(self.row), self.omit.split()
        stored = (x for x in fields(self.row) if x.name not in omitted and x.metadata != UNSTORED)
        return {x.name: _plain(hints[x.name]) for x in stored}

    @cached_property
    def columns(self) -> list[Column]:
        """Text comes first, then counts and figures."""
        found = (x for name, kind in self._fields.items() for x in self._columns_of(name, kind))
        order = list(TYPES.values())
        return sorted(found, key=lambda x: order.index(x.kind) if x.kind in order else len(order))

    def _columns_of(self, name: str, kind: Any) -> Iterator[Column]:
        if kind is Group:
            if name == "group":
                yield Column("attribute", pl.String, attrgetter("group.attribute"))
            yield Column(name, pl.String, attrgetter(f"{name}.label"))
        elif kind is Figure:
            for column, end in zip(self._ends(name), Figure._fields, strict=True):
                yield Column(column, pl.Float64, attrgetter(f"{name}.{end}"))
        elif get_origin(kind) is tuple:
            parts = {key: _type(_plain(x)) for key, x in get_type_hints(get_args(kind)[0]).items()}
            yield Column(
                name, pl.List(pl.Struct(parts)), lambda x: [y._asdict() for y in getattr(x, name)]
            )
        elif kind is Paired:
            for part, prefix in (("figure", name), ("change", f"{name}_change")):
                for column, end in zip(self._ends(prefix), Figure._fields, strict=True):
                    yield Column(column, pl.Float64, attrgetter(f"{name}.{part}.{end}"))
        else:
            yield Column(name, _type(kind), attrgetter(f"{name}.name" if kind is Metric else name))

    def _ends(self, name: str) -> tuple[str, str, str]:
        if name == self.main:
            return self.stored_as or name, "low", "high"
        return name, f"{name}_low", f"{name}_high"

    def frame(self, rows: Sequence[R] = ()) -> pl.DataFrame:
        """A figure that doesn't exist is null, never NaN."""
        columns = (pl.Series(x.name, list(map(x.value_in, rows)), x.kind) for x in self.columns)
        return pl.DataFrame(list(columns)).fill_nan(None)

    def rows(self, frame: pl.DataFrame, keys: Keys) -> list[R]:
        frame = frame.with_columns(pl.col(pl.Float64).fill_null(float("nan")))
        values = [self._values(frame, name, kind, keys) for name, kind in self._fields.items()]
        lines = (dict(zip(self._fields, line, strict=True)) for line in zip(*values, strict=True))
        return [self.row(**line) for line in lines]

    def _values(self, frame: pl.DataFrame, name: str, kind: Any, keys: Keys) -> Iterable[Any]:
        if kind is Group:
            return map(keys.groups.__getitem__, frame.select("attribute", name).rows())
        if kind is Figure:
            return map(Figure._make, frame.select(self._ends(name)).rows())
        values = frame[name].to_list()
        if get_origin(kind) is tuple:
            return (tuple(get_args(kind)[0](**part) for part in parts) for parts in values)
        return (
            values if kind in TYPES else map(keys.metrics.get if kind is Metric else kind, values)
        )


@dataclass(frozen=True)
class TableSpec(Layout[R], Generic[R, Source]):
    """Declared anywhere in `analysis`, it is worked out, stored, disclosed and put in the workbook.

    Its rule for small counts is `row.exposures`.
    """

    name: str
    source: type[Source]
    """`Compared`, `SampledRefused`, `Breakdown`, `Checked` or `WhatIf`."""
    make: Callable[[Source], Iterable[R]]
    about: str
    """For the workbook."""

    def __post_init__(self) -> None:
        if inspect.isabstract(self.row):
            raise TypeError(f"The rows of {self.name} have no rule for small counts.")


def _plain(hint: Any) -> Any:
    return get_args(hint)[0] if NoneType in get_args(hint) else hint


def _type(kind: type) -> Any:
    return TYPES.get(kind, pl.String)


@cache
def catalogue() -> dict[type[Row], TableSpec[Any, Any]]:
    return {spec.row: spec for spec in declared_in("recourse_engine.analysis", TableSpec)}


def tables_from(source: object) -> Tables:
    """All that are made from this kind of source."""
    specs = (spec for spec in catalogue().values() if isinstance(source, spec.source))
    return {spec.row: list(spec.make(source)) for spec in specs}
