"""Reads a scorecard from CSV: a line for each bin, with its feature and its points."""

import csv
import io
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recourse_engine.errors import InputError, Problems
from recourse_engine.model.building import Built, cell_table, scorecard
from recourse_engine.model.feature import Feature
from recourse_engine.model.inputs import points_in_cells
from recourse_engine.model.levels import folded, level_key, level_numbers
from recourse_engine.model.readers.bins import Bin, Span, number, read_bin

HEADINGS = {
    "feature": ("feature", "variable", "characteristic", "column", "factor", "field"),
    "bin": ("bin", "attribute", "band", "range", "interval", "value", "category"),
    "points": ("points", "score", "partial score", "score points"),
}
BASE_WORDS = {"base", "base points", "basepoints", "base score", "intercept", "constant"}


class Line(NamedTuple):
    number: int
    text: str
    bin: Bin
    points: float
    people: str
    """optbinning's count, if the table has it."""

    def __str__(self) -> str:
        return f"line {self.number} ({self.text!r})"


def read_points_table(text: str, special: Mapping[str, Sequence[float]]) -> Built:
    """`special` has the audit's codes, which a bin named Special holds if it lists none."""
    problems = Problems()
    by_feature, base, decimal = _read_lines(text, problems)
    problems.raise_any()
    features, tables, warnings = list[Feature](), [], []
    for name, lines in by_feature.items():
        for line in (line for line in lines if line.bin.is_special and not line.bin.codes):
            line.bin.codes += special.get(name, ())
            warnings.append(OPTBINNING)
            if not line.bin.codes and line.people not in ("", "0"):
                problems.append(
                    f"The points table doesn't say which codes {line} holds. List them in "
                    f"features.{name}.special, or write the bin as 'Special: -9, -8'."
                )
        with problems.collect():
            is_number = any(line.bin.spans for line in lines)
            feature, points = (
                _by_number(name, lines, decimal) if is_number else _by_level(name, lines)
            )
            tables.append(cell_table(len(features), _with_missing_and_rest(points, lines)))
            features.append(feature)
    problems.raise_any()
    return scorecard(features, tables, base, dict.fromkeys(warnings))


OPTBINNING = (
    "optbinning rounds the cuts in its table, and leaves out its special codes and its intercept. "
    "Fit it with show_digits=8, list codes in features.NAME.special, and check the points with "
    "scores. The pickled card needs none of this."
)


def _read_lines(text: str, problems: Problems) -> tuple[dict[str, list[Line]], float, str]:
    rows, separator = _rows(text)
    decimal = (
        ","
        if separator == ";" or (separator == "\t" and any("," in row[1]["points"] for row in rows))
        else "."
    )
    by_feature: dict[str, list[Line]] = {}
    base, name, spellings = 0.0, "", dict[str, str]()
    for at, row in rows:
        label, points = row["bin"].strip(), row["points"].strip()
        name = row["feature"].strip() or name  # merged cells leave it blank
        if not label and not points and folded(row["feature"]) not in BASE_WORDS:
            continue
        try:
            if (first := spellings.setdefault(folded(name), name)) != name:
                raise ValueError(f"its feature {name!r} is spelt {first!r} above")
            if not math.isfinite(amount := number(points, decimal)):
                raise ValueError("its points are infinite")
            if {folded(name), folded(label)} & BASE_WORDS and {
                folded(row["feature"]),
                folded(label),
            } <= {*BASE_WORDS, "", "-"}:
                base += amount
            elif not name or not label:
                raise ValueError(f"it has points, but no {'bin' if name else 'feature'}")
            else:
                line = Line(at, label, read_bin(label, decimal), amount, row.get("count", ""))
                by_feature.setdefault(name, []).append(line)
        except ValueError as error:
            problems.append(f"Line {at} of the points table can't be read: {error}.")
    return by_feature, base, decimal


def _rows(text: str) -> tuple[list[tuple[int, dict[str, str]]], str]:
    """The lines below the header, with their numbers as a spreadsheet shows them."""
    for separator in ",;\t":
        with suppress(csv.Error):
            rows = list(
                csv.reader(
                    io.StringIO(text, newline=""),
                    delimiter=separator,
                    skipinitialspace=True,
                    strict=True,
                )
            )
            for start, header in enumerate(rows[:50], start=1):
                if places := _places([folded(cell.replace("_", " ")) for cell in header]):
                    return list(_by_heading(rows, start, places)), separator
    raise InputError(
        "The model file is in no format that is covered. If it is a points table, it needs a "
        "header with the columns feature, bin and points, and no unclosed quote."
    )


def _places(header: list[str]) -> dict[str, int]:
    places = {
        role: next((header.index(word) for word in words if word in header), None)
        for role, words in (HEADINGS | {"count": ("count",)}).items()
    }
    found = {role: at for role, at in places.items() if at is not None}
    return found if found.keys() >= HEADINGS.keys() else {}


def _by_heading(
    rows: list[list[str]], start: int, places: dict[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    header = rows[start - 1]
    width = max(at for at, cell in enumerate(header) if cell.strip()) + 1
    for at, row in enumerate(rows[start:], start=start + 1):
        if any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"Line {at} of the points table has more cells than the header. Put a bin that "
                "has a comma in quotes."
            )
        if row[:width] != header[:width]:
            yield at, {role: "".join(row[place : place + 1]) for role, place in places.items()}


def _by_level(name: str, lines: list[Line]) -> tuple[Feature, np.ndarray]:
    holders: dict[str, Line] = {}
    for line in lines:
        for level in (*line.bin.levels, *map(level_key, line.bin.codes)):
            level = (
                level_key(float(level))
                if level.removesuffix(".0").lstrip("-").isdigit() and level.endswith(".0")
                else level
            )
            if holders.setdefault(level, line) is not line:
                raise _overlap(name, holders[level], line)
    worth = level_numbers(holders)
    feature = Feature(name, np.zeros(0), ordered=worth is not None and worth == sorted(worth))
    return feature.with_levels(holders), np.array(
        [np.nan, *(x.points for x in holders.values()), np.nan]
    )


def _by_number(name: str, lines: list[Line], decimal: str) -> tuple[Feature, np.ndarray]:
    spans, codes = [], []
    for line in lines:
        try:
            singles = [number(level, decimal) for level in line.bin.levels]
        except ValueError:
            raise InputError(
                f"In the points table, {name!r} has ranges of numbers, but {line} is none. Write "
                "it as [18, 25), 18-24, <25, 65+, Missing or 'Special: -9'."
            ) from None
        spans += [
            (span, line) for span in (*line.bin.spans, *(Span(x, x) for x in singles if x >= 0))
        ]
        codes += [(Span(x, x), line) for x in (*line.bin.codes, *(x for x in singles if x < 0))]
    _require_tiling(
        name, sorted(spans, key=lambda pair: pair[0].start), any(x.bin.takes_rest for x in lines)
    )
    _require_tiling(name, sorted(codes, key=lambda pair: pair[0].start), True)
    cuts = np.unique([end for span, _ in spans + codes for end in (span.start, span.stop)])
    feature = Feature(name, cuts[np.isfinite(cuts)])
    values, points = points_in_cells(feature), np.full(feature.cell_count, np.nan)
    for span, line in spans + codes:
        points[(span.start <= values) & (values < span.stop)] = line.points
    return feature, points


def _require_tiling(name: str, spans: list[tuple[Span, Line]], allows_gaps: bool) -> None:
    for span, line in spans:
        if span.start >= span.stop:
            raise InputError(f"In the points table, {line} of {name!r} holds no value.")
    for (below, first), (above, second) in pairwise(spans):
        if above.start < below.stop:
            raise _overlap(name, first, second)
        if above.start > below.stop and not allows_gaps and not _are_neighbours(below, above):
            raise InputError(
                f"In the points table, a bin of {name!r} is missing between {first} and {second}."
            )


def _are_neighbours(below: Span, above: Span) -> bool:
    """As 18-24 and 25-34 are, or 0-29.99 and 30-49.99. A value between them has no points."""
    ends = [Decimal(level_key(end)) for end in (below.high, above.low)]
    unit = Decimal(10) ** min(0, *(int(end.as_tuple().exponent) for end in ends))
    return below.has_high and above.has_low and ends[1] - ends[0] == unit


def _with_missing_and_rest(points: np.ndarray, lines: list[Line]) -> np.ndarray:
    for cells, holders in (
        (points[:1], [line for line in lines if line.bin.takes_missing]),
        (points[1:], [line for line in lines if line.bin.takes_rest]),
    ):
        if len(holders) > 1:
            raise InputError(f"In the points table, {holders[0]} and {holders[1]} overlap.")
        cells[np.isnan(cells)] = holders[0].points if holders else np.nan
    return points


def _overlap(name: str, first: Line, second: Line) -> InputError:
    return InputError(
        f"In the points table, {first} and {second} of {name!r} overlap. Where two bins share an "
        "end, write which holds it, as in [18, 25) and [25, 35). Write a code as 'Special: 999'."
    )
