"""Reads a PMML Scorecard. In each characteristic, the first attribute that is true wins."""

import operator
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from recourse_engine import limits
from recourse_engine.errors import InputError
from recourse_engine.model.building import Built, scorecard
from recourse_engine.model.feature import Feature
from recourse_engine.model.floats import as_float32, least_rounding_to
from recourse_engine.model.inputs import points_in_cells
from recourse_engine.model.levels import level_key
from recourse_engine.model.readers.checks import uncovered
from recourse_engine.model.table import Term

ORDERINGS = {
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
}
COMPARISONS = ORDERINGS | {"equal": operator.eq, "notEqual": operator.ne}
PREDICATES = ("SimplePredicate", "SimpleSetPredicate", "CompoundPredicate", "True", "False")
UNKNOWN = 0.5
"""Between false and true, so that `and` is the least of its parts and `or` the greatest."""


@dataclass
class Field:
    declared: Element
    use: Element
    tests: list[Element]

    def __post_init__(self) -> None:
        name, self.kind = self.declared.attrib["name"], self.declared.get("dataType", "string")
        if self.use.get("outliers", "asIs") != "asIs":
            raise uncovered("PMML", f"a treatment of outliers in {name!r}")
        if self.kind not in ("string", "boolean", "integer", "float", "double"):
            raise uncovered("PMML", f"the type {self.kind} for {name!r}")
        is_number = self.kind not in ("string", "boolean") and (
            self.declared.get("optype") == "continuous"
            or any(x.get("operator") in ORDERINGS for x in self.tests)
        )
        texts = [
            *self._values("valid"),
            *self._values("invalid"),
            *(x for test in self.tests for x in _texts(test)),
        ]
        if is_number:
            ends = (
                x.get(key)
                for x in self.declared.iter("Interval")
                for key in ("leftMargin", "rightMargin")
            )
            self.feature = Feature(
                name, self._cuts([*texts, *self._values("missing"), *filter(None, ends)])
            )
        else:
            keys = map(self._key, [*texts, *self._values("missing"), *self._replacement])
            self.feature = Feature(name, np.zeros(0)).with_levels(keys)

    def _values(self, kind: str) -> list[str]:
        found = [
            x.attrib["value"]
            for x in self.declared.iter("Value")
            if x.get("property", "valid") == kind
        ]
        is_text = self.kind in ("string", "boolean")
        return [
            text
            for text in found
            if is_text or kind == "valid" or text.lstrip("-").replace(".", "").isdigit()
        ]

    @property
    def _replacement(self) -> list[str]:
        return [text for text in [self.use.get("missingValueReplacement")] if text is not None]

    def _cuts(self, texts: list[str]) -> np.ndarray:
        numbers = np.array(texts, float)
        cuts = [numbers, np.nextafter(numbers, np.inf)]
        if self.kind == "float":
            cuts = [least_rounding_to(as_float32(numbers), above) for above in (False, True)]
        return np.unique(np.concatenate(cuts))

    def _key(self, text: str) -> str:
        if self.kind == "boolean":
            return level_key(text.lower() in ("true", "1"))
        return text if self.kind == "string" else level_key(float(text))

    def coded(self, texts: list[str]) -> np.ndarray:
        if self.feature.levels is not None:
            return self.feature.level_codes(list(map(self._key, texts)))
        return (
            as_float32(np.array(texts, float)) if self.kind == "float" else np.array(texts, float)
        )

    def by_cell(self) -> tuple[np.ndarray, np.ndarray]:
        """The value that the predicates see, and whether it is invalid."""
        values = points_in_cells(self.feature)
        if self.feature.levels is not None:
            values = np.append(np.nan, np.arange(len(values) - 1.0))
        elif self.kind == "float":
            values = as_float32(values)
        values[np.isin(values, self.coded(self._values("missing")))] = np.nan
        is_invalid = ~self._is_valid(values) & ~np.isnan(values)
        treatment = self.use.get("invalidValueTreatment", "returnInvalid")
        if treatment in ("asMissing", "asValue"):
            stand_in = (
                [self.use.attrib["invalidValueReplacement"]] if treatment == "asValue" else []
            )
            values[is_invalid] = [*self.coded(stand_in), np.nan][0]
        is_refused = np.isnan(values) & (self.use.get("missingValueTreatment") == "returnInvalid")
        values[np.isnan(values)] = [*self.coded(self._replacement), np.nan][0]
        return values, is_refused | (is_invalid & (treatment == "returnInvalid"))

    def _is_valid(self, values: np.ndarray) -> np.ndarray:
        listed, intervals = self._values("valid"), list(self.declared.iter("Interval"))
        is_valid = np.isin(values, self.coded(listed)) | (not listed and not intervals)
        for interval in intervals if self.feature.levels is None else ():
            low, high = self.coded(
                [interval.get("leftMargin", "-inf"), interval.get("rightMargin", "inf")]
            )
            closure = interval.attrib["closure"]
            above = values >= low if closure.startswith("closed") else values > low
            is_valid |= above & (values <= high if closure.endswith("Closed") else values < high)
        is_valid |= bool(intervals) and not listed and self.feature.levels is not None
        return is_valid & ~np.isin(values, self.coded(self._values("invalid")))


def read_pmml(content: bytes) -> Built:
    root = _parsed(content)
    if (card := root.find("Scorecard")) is None:
        kinds = [child.tag for child in root if child.find("MiningSchema") is not None]
        held = f"a {kinds[0]}" if kinds else "no model"
        raise InputError(f"The PMML file holds {held}. Only a Scorecard is covered.")
    if any(target.attrib.keys() - {"field", "optype"} for target in card.iter("Target")):
        raise uncovered("PMML", "a Target that changes the score")
    fields = dict(_fields(root, card))
    tables = [_table(characteristic, fields) for characteristic in card.iter("Characteristic")]
    base = float(card.get("initialScore", 0)) + sum(
        float(t.table) for t in tables if not t.features
    )
    features = [field.feature for field in fields.values()]
    return scorecard(features, [table for table in tables if table.features], base)


def _parsed(content: bytes) -> Element:
    try:
        root = fromstring(content.lstrip())
    except ParseError as error:
        raise InputError(f"The model file is not valid XML: {error}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def _tests(element: Element) -> list[Element]:
    return [test for test in element.iter() if test.tag in PREDICATES[:2]]


def _texts(test: Element) -> list[str]:
    if test.tag == "SimplePredicate":
        return [test.attrib["value"]] if test.attrib["operator"] in COMPARISONS else []
    words = shlex.shlex(test.findtext("Array", ""), posix=True)
    words.whitespace_split, words.quotes, words.commenters = True, '"', ""
    return list(words)


def _fields(root: Element, card: Element) -> Iterator[tuple[str, Field]]:
    declared = {field.attrib["name"]: field for field in root.iter("DataField")}
    uses, tests = {field.attrib["name"]: field for field in card.iter("MiningField")}, _tests(card)
    for name in dict.fromkeys(test.attrib["field"] for test in tests):
        if name not in declared:
            raise uncovered("PMML", f"the derived field {name!r}")
        mine = [test for test in tests if test.attrib["field"] == name]
        yield name, Field(declared[name], uses.get(name, Element("MiningField")), mine)


def _table(characteristic: Element, fields: dict[str, Field]) -> Term:
    names = list(dict.fromkeys(test.attrib["field"] for test in _tests(characteristic)))
    shape = [fields[name].feature.cell_count for name in names]
    limits.require_at_most(
        int(np.prod(shape, dtype=float)), limits.TABLE_CELLS, "table cells in the model"
    )
    cells = [fields[name].by_cell() for name in names]
    values = dict(zip(names, np.ix_(*(seen for seen, _ in cells)), strict=True))
    points = np.full(shape, np.nan)
    for attribute in reversed(characteristic.findall("Attribute")):
        (predicate,) = (child for child in attribute if child.tag in PREDICATES)
        points = np.where(_truth(predicate, fields, values) == 1, _points(attribute), points)
    for axis, (_, is_invalid) in enumerate(cells):
        np.moveaxis(points, axis, 0)[is_invalid] = np.nan
    return Term(tuple(map(list(fields).index, names)), points, tuple(map(np.arange, shape)))


def _points(attribute: Element) -> float:
    if (formula := attribute.find("ComplexPartialScore")) is None:
        return float(attribute.attrib["partialScore"])
    if (constant := formula.findtext("Constant")) is None:
        raise uncovered("PMML", "a ComplexPartialScore")
    return float(constant)


def _truth(
    predicate: Element, fields: dict[str, Field], values: dict[str, np.ndarray]
) -> np.ndarray:
    if predicate.tag in ("True", "False"):
        return np.array(float(predicate.tag == "True"))
    if predicate.tag == "CompoundPredicate":
        parts = (_truth(child, fields, values) for child in predicate if child.tag in PREDICATES)
        return reduce(JOINS[predicate.attrib["booleanOperator"]], parts)
    name, test = (
        predicate.attrib["field"],
        predicate.get("operator") or predicate.attrib["booleanOperator"],
    )
    seen, named = values[name], fields[name].coded(_texts(predicate))
    if test in ("isMissing", "isNotMissing"):
        return 1.0 * (np.isnan(seen) == (test == "isMissing"))
    if test in ORDERINGS and fields[name].feature.levels is not None:
        raise uncovered("PMML", f"{test} on the levels of {name!r}")
    is_set = predicate.tag == "SimpleSetPredicate"
    holds = (
        np.isin(seen, named) == (test == "isIn") if is_set else COMPARISONS[test](seen, named[0])
    )
    return np.where(np.isnan(seen), UNKNOWN, holds)


JOINS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "and": np.minimum,
    "or": np.maximum,
    "xor": lambda a, b: np.where((a == UNKNOWN) | (b == UNKNOWN), UNKNOWN, a != b),
    "surrogate": lambda a, b: np.where(a == UNKNOWN, b, a),
}
