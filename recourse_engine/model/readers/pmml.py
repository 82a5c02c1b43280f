"""Reads a PMML Scorecard. In each characteristic, the first attribute that is true wins."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce
from itertools import groupby
from xml.etree.ElementTree import Element, ParseError, fromstring

import numpy as np

from recourse_engine import limits
from recourse_engine.errors import InputError
from recourse_engine.model.building import Built, scorecard
from recourse_engine.model.feature import Feature
from recourse_engine.model.readers.checks import uncovered
from recourse_engine.model.readers.pmml_fields import Field, texts_of
from recourse_engine.model.readers.pmml_sums import Straight, final_score, straight
from recourse_engine.model.slope import Slope
from recourse_engine.model.table import Term

COMPARISONS = {
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
    "equal": operator.eq,
    "notEqual": operator.ne,
}
PREDICATES = ("SimplePredicate", "SimpleSetPredicate", "CompoundPredicate", "True", "False")
UNKNOWN = 0.5
"""Between false and true, so that `and` is the least of its parts and `or` the greatest."""


def read_pmml(content: bytes) -> Built:
    root = _parsed(content)
    if (card := root.find("Scorecard")) is None:
        kinds = [child.tag for child in root if child.find("MiningSchema") is not None]
        held = f"a {kinds[0]}" if kinds else "no model"
        raise InputError(f"The PMML file holds {held}. Only a Scorecard is covered.")
    if card.get("isScorable") in ("false", "0"):
        raise InputError("The PMML file says that its scorecard is not for scoring.")
    fields, final = dict(_fields(root, card)), final_score(card)
    tables, rates, reason_codes = [], dict[str, np.ndarray](), []
    for characteristic in card.iter("Characteristic"):
        table, by_cell, codes = _table(characteristic, fields)
        if table.features and any(codes.flat):
            reason_codes.append(replace(table, table=codes.astype(str)))
        tables.append(replace(table, table=table.table * final.rate))
        if by_cell.any():
            name = list(fields)[table.features[0]]
            rates[name] = rates.get(name, 0.0) + by_cell * final.rate
    base = float(card.get("initialScore", 0)) * final.rate + final.start
    base += sum(float(table.table) for table in tables if not table.features)
    features = [field.feature for field in fields.values()]
    built = scorecard(features, [table for table in tables if table.features], base)
    formulas = {f"{name} points": _formula(fields[name].feature, rates[name]) for name in rates}
    built.model = replace(
        built.model,
        features=(*built.model.features, *(Feature(name, np.zeros(0)) for name in formulas)),
        slopes=tuple(Slope(len(features) + at, 1.0, 0.0) for at in range(len(formulas))),
        derived=formulas,
        sources={f"{name} points": [name] for name in rates},
        reason_codes=tuple(reason_codes),
    )
    return built


def _formula(feature: Feature, rates: np.ndarray) -> str:
    """The points that rise along a line inside a bin, as a column that follows from the field."""
    name, stop, cases = '"{}"'.format(feature.name.replace('"', '""')), 0, []
    for rate, cells in groupby(rates[1:].tolist()):
        stop += len(list(cells))
        test = f"{name} IS NOT NULL"
        if stop <= len(feature.cuts):  # a bin that holds its upper end is cut at the next float
            cut, end = (
                float(feature.cuts[stop - 1]),
                float(np.nextafter(feature.cuts[stop - 1], -np.inf)),
            )
            test = f"{name} <= {end!r}" if len(repr(end)) < len(repr(cut)) else f"{name} < {cut!r}"
        cases.append(f"WHEN {test} THEN {rate!r} * {name}")
    return f"CASE {' '.join(cases)} ELSE 0 END"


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


def _fields(root: Element, card: Element) -> Iterator[tuple[str, Field]]:
    declared = {field.attrib["name"]: field for field in root.iter("DataField")}
    uses, tests = {field.attrib["name"]: field for field in card.iter("MiningField")}, _tests(card)
    for name in dict.fromkeys(test.attrib["field"] for test in tests):
        if name not in declared:
            raise uncovered("PMML", f"the derived field {name!r}")
        mine = [test for test in tests if test.attrib["field"] == name]
        yield name, Field(declared[name], uses.get(name, Element("MiningField")), mine)


def _table(
    characteristic: Element, fields: dict[str, Field]
) -> tuple[Term, np.ndarray, np.ndarray]:
    """And for each cell, how fast its points rise with the field, and its reason code."""
    names = list(dict.fromkeys(test.attrib["field"] for test in _tests(characteristic)))
    shape = [fields[name].feature.cell_count for name in names]
    limits.require_at_most(
        int(np.prod(shape, dtype=float)), limits.TABLE_CELLS, "table cells in the model"
    )
    cells = [fields[name].by_cell() for name in names]
    values = dict(zip(names, np.ix_(*(seen for seen, _ in cells)), strict=True))
    points, rates, codes = np.full(shape, np.nan), np.zeros(shape), np.full(shape, "", object)
    is_one_number = len(names) == 1 and fields[names[0]].feature.levels is None
    for attribute in reversed(characteristic.findall("Attribute")):
        (predicate,) = (child for child in attribute if child.tag in PREDICATES)
        holds, line = (
            _truth(predicate, fields, values) == 1,
            _points(attribute, names * is_one_number),
        )
        points, rates = np.where(holds, line.start, points), np.where(holds, line.rate, rates)
        code = attribute.get("reasonCode") or characteristic.get("reasonCode", "")
        codes = np.where(holds, code, codes)
    if rates.any():
        is_replaced = cells[0][0] != fields[names[0]].as_given()
        points += np.where(is_replaced & (rates != 0), rates * cells[0][0], 0.0)
        rates[is_replaced] = 0.0
    for axis, (_, is_invalid) in enumerate(cells):
        np.moveaxis(points, axis, 0)[is_invalid] = np.nan
    term = Term(tuple(map(list(fields).index, names)), points, tuple(map(np.arange, shape)))
    return term, rates, codes


def _points(attribute: Element, names: list[str]) -> Straight:
    if (formula := attribute.find("ComplexPartialScore")) is None:
        return Straight(0.0, float(attribute.attrib["partialScore"]))
    return straight(formula, dict.fromkeys(names, Straight(1.0, 0.0)), "a ComplexPartialScore")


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
    seen, named = values[name], fields[name].coded(texts_of(predicate))
    if test in ("isMissing", "isNotMissing"):
        return 1.0 * (np.isnan(seen) == (test == "isMissing"))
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
