"""Feeds a run's tables to the analysis, and stores and loads the summary."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from recourse_engine.analysis.breakdown import RefusedPeople
from recourse_engine.analysis.checks import IMPLAUSIBLE, Check, Failures
from recourse_engine.analysis.groups import OVERALL, Attribute
from recourse_engine.analysis.outcomes import COUNTS, Outcomes, counted_as
from recourse_engine.analysis.summary import Study, Summary, summarise
from recourse_engine.analysis.summary_tables import SUMMARY_SCHEMAS
from recourse_engine.analysis.what_if import Scenario, WhatIf
from recourse_engine.errors import InputError
from recourse_engine.population.attributes import AttributeSpec, membership
from recourse_engine.population.values import TOO_LARGE, level_codes
from recourse_engine.report.disclosure import Disclosed, disclose
from recourse_engine.report.findings import finding_sentence
from recourse_engine.run.sampling import in_sample
from recourse_engine.store.folder import parquet_bytes
from recourse_engine.store.stored_run import StoredRun, new_values, status_codes

SUMMARY_JSON = "summary.json"
BLOCK_ROWS = 25_000
"""Sums are added in these blocks, not by partition, so that their rounding is always the same."""
BLOCK_CELLS = 500_000


def compute_summary(run: StoredRun) -> Summary:
    manifest, settings = run.manifest, run.manifest.settings
    study = Study(
        run.judge,
        manifest.policy,
        settings.groups.intersect,
        _references(run),
        settings.statistics,
        run.attribution,
    )
    outcomes = _joined(
        [
            _outcomes(part)
            for part in run.parts("outcomes", ["status", "cost", "lower_bound", "changes"])
        ]
    )
    attributes = read_attributes(run)
    blocks = _blocks(run, outcomes.status, attributes)
    return summarise(
        study, outcomes, attributes, blocks, _what_if(run, outcomes), list(_failures(run))
    )


def _references(run: StoredRun) -> dict[str, str]:
    chosen, specs = run.manifest.settings.groups.reference, run.manifest.attributes
    return {s.name: s.label_of(chosen[s.name]) or "" for s in specs if s.name in chosen}


def read_attributes(run: StoredRun) -> list[Attribute]:
    return [
        Attribute(spec.name, spec.labels, _values(run, spec)) for spec in run.manifest.attributes
    ]


def _values(run: StoredRun, spec: AttributeSpec) -> np.ndarray:
    parts = run.parts(
        "outcomes", list(dict.fromkeys(run.manifest.columns[c] for c in spec.columns))
    )
    if spec.probabilities:
        names = [run.manifest.columns[column] for column in spec.columns]
        return np.concatenate(
            [membership(np.stack([p[n].to_numpy() for n in names], 1)) for p in parts]
        )
    codes = (level_codes(part.to_series(), spec.levels) for part in parts)
    return np.concatenate(
        [np.nan_to_num(part, nan=len(spec.levels)).astype(np.uint8) for part in codes]
    )


def _outcomes(frame: pl.DataFrame) -> Outcomes:
    changes = frame["changes"].fill_null(0).to_numpy().astype(np.uint16)
    return Outcomes(
        status_codes(frame), frame["cost"].to_numpy(), frame["lower_bound"].to_numpy(), changes
    )


def _joined(parts: list[Outcomes]) -> Outcomes:
    return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))


def _blocks(
    run: StoredRun, status: np.ndarray, attributes: list[Attribute]
) -> Iterator[RefusedPeople]:
    size = max(BLOCK_CELLS // (len(run.model.terms) + len(run.model.features)), 1)
    for start in range(0, len(status), BLOCK_ROWS):
        rows = start + np.flatnonzero(counted_as("refused", status[start : start + BLOCK_ROWS]))
        if not len(rows):
            continue
        people = run.people(run.rows("people", start, rows[-1] + 1)[rows - start])
        new, costs = _first_plans(run, rows)
        for first in range(0, len(rows), size):
            some = slice(first, first + size)
            in_block = [attribute.take(rows[some]) for attribute in attributes]
            yield RefusedPeople(status[rows[some]], in_block, people[some], new[some], costs[some])


def _first_plans(run: StoredRun, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    features = run.manifest.policy.features
    new, costs = np.full((len(rows), len(features)), np.nan), np.zeros((len(rows), len(features)))
    changes = run.rows("changes", rows[0], rows[-1] + 1).filter(plan=0)
    for (name,), lines in changes.partition_by("feature", as_dict=True).items():
        at = np.searchsorted(rows, lines["row"].to_numpy()), features.index(str(name))
        new[at], costs[at] = new_values(lines, run.model, str(name)), lines["cost"].to_numpy()
    return new, costs


def _what_if(run: StoredRun, outcomes: Outcomes) -> WhatIf:
    manifest, settings = run.manifest, run.manifest.settings
    if not settings.what_if.dependence and not manifest.scenarios:
        return WhatIf(np.zeros(0, int), {}, {})
    refused = np.flatnonzero(counted_as("refused", outcomes.status))
    rows = refused[in_sample(refused, len(refused), settings.what_if.sample, settings.seed)]
    table = pl.concat(run.parts("what_if"))

    def answers(lines: pl.DataFrame) -> Outcomes:
        """People who were not solved again keep their outcome."""
        merged, places = outcomes.take(rows), np.searchsorted(rows, lines["row"].to_numpy())
        for array, changed in zip(merged, _outcomes(lines), strict=True):
            array[places] = changed
        return merged

    features = manifest.policy.features if settings.what_if.dependence else []
    return WhatIf(
        rows,
        {name: answers(table.filter(fixed_feature=name)) for name in features},
        {
            name: Scenario(
                answers(table.filter(scenario=name)), policy.measure == manifest.policy.measure
            )
            for name, policy in manifest.scenarios.items()
        },
    )


def _failures(run: StoredRun) -> Iterator[Failures]:
    """Every check that was made has a line, even if nobody failed it."""
    if not run.has_table("checks"):
        return
    invalid = pl.concat(part.drop_nulls() for part in run.parts("outcomes", ["row", "problem"]))
    is_large, nobody = invalid["problem"].str.ends_with(TOO_LARGE), np.zeros(0, int)
    if len(invalid):
        yield Failures(Check.unreadable, None, invalid["row"].filter(~is_large).to_numpy(), nobody)
        yield Failures(Check.too_large, None, invalid["row"].filter(is_large).to_numpy(), nobody)
    what_if = run.manifest.settings.what_if
    made = [*IMPLAUSIBLE, *[Check.fails_overshoot] * bool(what_if.overshoot)]
    made += [Check.fails_other_model] * bool(what_if.other_models)
    made += [Check.cap_alone] * run.manifest.policy.is_capped
    kinds = {"check": pl.Categorical, "subject": pl.Categorical}
    table = pl.concat(part.cast(kinds) for part in run.parts("checks"))  # type: ignore[arg-type]
    for check in made:
        lines = table.filter(check=check.value)
        subjects = sorted(lines["subject"].drop_nulls().unique())
        for subject in (
            None,
            *(what_if.other_models if check == Check.fails_other_model else subjects),
        ):
            some = lines if subject is None else lines.filter(subject=subject)
            rows = (some.filter(proven=proven)["row"].to_numpy() for proven in (True, False))
            yield Failures(check, subject, *rows)


def summary_files(run: StoredRun, summary: Summary) -> dict[str, bytes]:
    files = {
        f"summary/{name}.parquet": parquet_bytes(table) for name, table in summary.tables.items()
    }
    return files | {
        SUMMARY_JSON: json.dumps(summary_document(run, summary), indent=1, allow_nan=False).encode()
    }


def summary_document(run: StoredRun, summary: Summary) -> dict[str, Any]:
    overall = [line for line in summary.lines("groups", OVERALL) if line["metric"] not in COUNTS]
    verdicts = summary.scenario_verdicts
    findings = [
        line
        | {"sentence": finding_sentence(summary, line)}
        | {"scenarios": verdicts.get((line["attribute"], line["group"], line["metric"]), {})}
        for line in summary.findings
    ]
    document = {
        "format_version": run.manifest.format_version,
        "counts": summary.counts,
        "overall": {
            line["metric"]: {k: line[k] for k in ("people", "value", "low", "high")}
            for line in overall
        },
        "findings": findings,
        "checks": summary.lines("checks"),
        "warnings": run_warnings(run, summary),
        "attributes": summary.attributes,
        "metrics": summary.metrics,
        "solved_again": summary.solved_again,
    }
    return dict(_without_infinity(document))


def run_warnings(run: StoredRun, summary: Summary) -> list[str]:
    counts, warnings = summary.counts, list(run.manifest.warnings)
    if counts["invalid"]:
        problems = pl.concat(part.drop_nulls() for part in run.parts("outcomes", ["problem"]))
        usual = problems["problem"].mode().sort()[0]
        warnings.append(
            f"{counts['invalid']:,} of the rows could not be read (most often: {usual}). Such a "
            "row has the status invalid, and is in no rate or cost."
            + " List words that mean no value in csv.missing."
            * usual.endswith("not a number")
        )
    if unproven := counts["undecided"] + counts["plan_unproven"]:
        warnings.append(
            f"For {unproven:,} people the search limit came before a proof. None of them is "
            "counted as having no recourse: figures leave out those with no plan yet, and "
            "intervals reach as far as they could take them. Raise search.node_limit to settle "
            "them."
        )
    return warnings


def _without_infinity(value: Any) -> Any:
    """JSON has no infinity, and both Python and JavaScript read the text "Infinity" as one."""
    if isinstance(value, dict):
        return {key: _without_infinity(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_without_infinity, value))
    return json.dumps(value) if isinstance(value, float) and math.isinf(value) else value


def load_document(run: StoredRun) -> dict[str, Any]:
    try:
        return dict(json.loads((run.folder / SUMMARY_JSON).read_bytes()))
    except (ValueError, TypeError, FileNotFoundError) as error:
        raise InputError(f"{run.folder / SUMMARY_JSON} is missing or damaged.") from error


def load_disclosed(run: StoredRun) -> Disclosed:
    return disclose(load_summary(run), run.manifest.settings.report.hide_below)


def load_summary(run: StoredRun) -> Summary:
    document = load_document(run)
    tables = {name: run.summary_table(name) for name in SUMMARY_SCHEMAS}
    return Summary(tables, document["attributes"], document["metrics"], document["solved_again"])
