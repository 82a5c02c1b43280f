"""The pages that lead to a person: the search, and the matched pairs."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

import polars as pl

from recourse_engine import words
from recourse_engine.analysis.groups import Group
from recourse_engine.commands.cases.building import RECORDED_AS, Cases
from recourse_engine.commands.cases.finding import Wanted, outcomes_of
from recourse_engine.commands.review.person import STATUSES
from recourse_engine.commands.review.plot import shown
from recourse_engine.population.facts import RECORDED
from recourse_engine.report.person.case import REFUSED
from recourse_engine.store.folder import PAIRS_FILE

PAGE_ROWS = 25
Query = Mapping[str, str]


def number_in(query: Query, key: str) -> int | None:
    text = query.get(key, "")
    return int(text) if text.isdecimal() and len(text) < 16 else None


def search(cases: Cases, query: Query) -> dict[str, Any]:
    manifest, names = cases.run.manifest, cases.account.names
    specs = [spec for spec in manifest.attributes if spec.probabilities is None]
    filters = {"status": ("Status", {"refused": "Refused by the model"} | STATUSES)}
    if manifest.settings.population.recorded:
        filters["lender"] = (
            "The lender's decision",
            {"approved": "Approved", "declined": "Declined"},
        )
    groups = {}
    for at, spec in enumerate(specs):
        labels = (words.capital(names.level_of(Group.of(spec.name, x))) for x in spec.labels)
        choices = {str(place): label for place, label in enumerate(labels)}
        filters[key := f"group-{at}"] = words.capital(names.feature(spec.name)), choices
        if query.get(key) in choices:
            groups[spec.name] = (*spec.levels, None)[int(query[key])]
    status, lender = query.get("status", ""), query.get("lender") if "lender" in filters else None
    wanted = Wanted(
        query.get("id", "").strip() or None,
        REFUSED if status == "refused" else (status,) * (status in STATUSES),
        groups,
        lender == "approved" if lender else None,
    )
    lines: list[dict[str, Any]] = []
    for part in outcomes_of(cases.run, wanted, number_in(query, "from") or 0):
        if len(lines := lines + part.head(PAGE_ROWS + 1 - len(lines)).to_dicts()) > PAGE_ROWS:
            break
    more = lines[PAGE_ROWS:] and urlencode({**query, "from": lines[PAGE_ROWS]["row"]})
    people = [_listed(cases, line) for line in lines[:PAGE_ROWS]]
    key = words.capital(manifest.settings.id or "row")
    return {
        "title": "Find a person",
        "key": key,
        "filters": filters,
        "people": people,
        "more": more,
    }


def _listed(cases: Cases, line: Mapping[str, Any]) -> dict[str, Any]:
    manifest, prediction = cases.run.manifest, line["prediction"]
    cells = {"Status": STATUSES[line["status"]]}
    if manifest.settings.population.recorded:
        cells["Lender"] = RECORDED_AS[line[RECORDED]] or words.ABSENT
    cells["Score"] = words.ABSENT if prediction is None else shown(manifest.decision, prediction)
    cells["Cost of a way back"] = words.number(line["cost"])
    named = line[manifest.columns[manifest.settings.id]] if manifest.settings.id else None
    return {
        "row": line["row"],
        "id": f"Row {line['row']}" if named is None else named,
        "cells": cells,
    }


def pairs_of(cases: Cases) -> pl.DataFrame:
    has_pairs = PAIRS_FILE in cases.run.manifest.outputs
    return cases.run.parquet(PAIRS_FILE) if has_pairs else pl.DataFrame()


def pair(cases: Cases, pairs: pl.DataFrame, at: int) -> dict[str, Any]:
    line, names, run = pairs.row(at, named=True), cases.account.names, cases.run
    sides = [cases.lines(line[key]).outcomes.row(0, named=True) for key in ("row", "reference_row")]
    people = [_listed(cases, side) for side in sides]
    groups = (names.row(Group.of(line["attribute"], line[key])) for key in ("group", "reference"))
    rows = [
        ["Group", *groups],
        *([x, *(y["cells"][x] for y in people)] for x in people[0]["cells"]),
    ]
    for factor in run.manifest.factors:
        values = (side[factor.stored_as] for side in sides)
        texts = (x if isinstance(x, str) else names.value(factor.column, x) for x in values)
        rows.append([words.capital(names.feature(factor.column)), *texts])
    title = f"Matched pair {at + 1} of {len(pairs)}"
    return {"title": title, "at": at, "count": len(pairs), "people": people, "rows": rows}
