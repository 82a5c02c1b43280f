"""Drafts a commented audit file from a model and data."""

import os
from collections.abc import Iterator
from decimal import ROUND_CEILING, Context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tomlkit

from recourse_engine.audit_file.policies import with_model_defaults
from recourse_engine.audit_file.sections import AuditFile, CsvSettings, GroupSettings
from recourse_engine.commands import guesses
from recourse_engine.errors import Problems, listed
from recourse_engine.model.additive import Feature, Model
from recourse_engine.model.load import PICKLE_SUFFIXES, parse_model, read_model_file
from recourse_engine.policy.reference import Reference
from recourse_engine.policy.resolve import resolve_rule
from recourse_engine.policy.section import validated
from recourse_engine.policy.settings import FeatureSettings
from recourse_engine.population import attributes, dataset, survey
from recourse_engine.population.sources import ROW_FAULT, Source
from recourse_engine.report.words import printable

AGE_BANDS = [25, 40, 62]
MOST_GROUP_COLUMNS = 4
HEADER = """\
# A draft by `recourse-audit init`. What it says about people is GUESSED from names and values.
# Review the favourable outcome, the groups and every feature before you rely on the audit."""


def draft(
    model_path: Path, data_path: Path, folder: Path | None, trust_pickle: bool, csv: dict[str, Any]
) -> tuple[str, list[str]]:
    """The text, and warnings about the data.

    Paths are written relative to `folder`, or in full if the file's place is not known.
    """
    model = parse_model(read_model_file(model_path, trust_pickle)[0])
    dialect = validated(CsvSettings, csv, "An option for CSV")
    numeric = [name for name, feature in model.inputs.items() if feature.levels is None]
    with TemporaryDirectory() as scratch:
        data = dataset.open_sources(
            data_path.absolute(), "data", model.inputs, numeric, dialect, Path(scratch), []
        )
        problems = Problems()
        found = survey.Survey(data, problems)
        found.read(
            dataset.check_features(data, list(model.inputs.values()), model.inputs, problems),
            {},
            model.inputs,
        )
        warnings = found.warnings
        problems.raise_any()
        reference = dataset.reference_of(data, model.inputs, data)
        parts = [
            [HEADER, *(_comment(f"WARNING: {text}") for text in warnings)],
            _inputs(model_path, data_path, folder, model, data),
            _decision(model, reference),
            [
                "[plans]",
                "max_changes = 3  # the most features that one plan may change",
                "count = 1  # plans a person",
            ],
            _groups(data),
            ["[csv]", tomlkit.dumps(csv)] if csv else [],
            _features(model, reference),
        ]
        text = "\n\n".join(filter(None, ("\n".join(lines).strip() for lines in parts)))
        return f"{text}\n", warnings


def _toml(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return tomlkit.item(value).as_string()


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _comment(text: str) -> str:
    return f"# {printable(' '.join(text.split()))}"


def _columns(data: list[Source]) -> list[str]:
    """Those of every file."""
    schemas = [source.schema for source in data if source.rows] or [data[0].schema]
    shared = (name for name in schemas[0] if all(name in schema for schema in schemas))
    return [name for name in shared if name != ROW_FAULT and not schemas[0][name].is_nested()]


def _inputs(
    model_path: Path, data_path: Path, folder: Path | None, model: Model, data: list[Source]
) -> Iterator[str]:
    for key, path in (("model", model_path), ("data", data_path)):
        written = os.path.relpath(path.resolve(), folder.resolve()) if folder else path.resolve()
        yield f"{key} = {_toml(Path(written).as_posix())}"
    if model_path.suffix.lower() in PICKLE_SUFFIXES:
        yield "trust_pickle = true  # loading a pickle runs its code"
    for name in _columns(data):
        if (
            guesses.looks_like_id(name)
            and name not in model.inputs
            and not any(survey.id_warnings(data, name))
        ):
            yield f"id = {_toml(name)}  # a guess"
            break


def _decision(model: Model, reference: Reference) -> Iterator[str]:
    yield "[decision]"
    if model.link == "logit":
        classes = listed(model.class_names or model.classes)
        guess = _comment(
            f"A GUESS. Which of {classes} do people want? If 1 means default, write 0."
        )
        yield f"{guess}\nfavourable = {_toml(guesses.favourable_class(model))}"
        yield "threshold = 0.5  # approved when the probability of that class is above this"
        return
    columns = {name: reference.column(name)[:100_000].copy() for name in model.inputs}
    nothing = np.full(len(next(iter(columns.values()))), np.nan)
    scores = model.score(np.stack([columns.get(f.name, nothing) for f in model.features], axis=1))
    middle = float(np.median(scores)) if len(scores) else model.intercept
    middle = float(f"{np.exp(middle) if model.link == 'log' else middle:.4g}")
    yield "# A GUESS: approved when the prediction is at least the median."
    yield f"target = [{_toml(middle)}, inf]"


def _groups(data: list[Source]) -> Iterator[str]:
    columns: list[str] = []
    bands: dict[str, list[int]] = {}
    for name in filter(guesses.looks_like_group, _columns(data)):
        is_age = guesses.words_of(name) <= {"age", "applicant", "person", "years", "in"}
        for banding in ([{name: AGE_BANDS}] if is_age else []) + [{}]:
            problems = Problems()
            settings = GroupSettings.model_validate(
                {"columns": [*columns, name], "bands": bands | banding}
            )
            attributes.find_attributes(data, AuditFile(groups=settings), None, problems, [])
            if not problems and len(columns) < MOST_GROUP_COLUMNS:
                columns, bands = [*columns, name], bands | banding
                break
    yield "[groups]"
    hint = "guessed from the names" if columns else "no name looked like a group: add yours"
    yield f"columns = {_toml(columns)}  # {hint}"
    yield from (f"bands.{_key(name)} = {_toml(edges)}" for name, edges in bands.items())


def _features(model: Model, reference: Reference) -> Iterator[str]:
    yield "[features]"
    yield '# change is "any", "increase", "decrease" or "none". A feature not listed never changes.'
    listed_all = AuditFile(features=dict.fromkeys(model.inputs, FeatureSettings()))
    defaults = with_model_defaults(listed_all, model).features
    for name, feature in model.inputs.items():
        keys, kind = _feature(feature, defaults[name], reference)
        reason = (
            "fixed by the model's file" if defaults[name].is_fixed else guesses.reason_to_fix(name)
        )
        keys = {"change": "none"} if reason else keys
        inline = ", ".join(f"{key} = {_toml(value)}" for key, value in keys.items())
        yield f"{_key(name)} = {{ {inline} }}  {_comment(f'{reason}; {kind}' if reason else kind)}"


def _feature(
    feature: Feature, defaults: FeatureSettings, reference: Reference
) -> tuple[dict[str, object], str]:
    """The feature's rule, and its type in words."""
    keys: dict[str, object] = {"change": defaults.change or "any"}
    if feature.levels is not None:
        return keys, f"{'ordered ' * feature.ordered}levels: {listed(feature.levels)}"
    values = reference.column(feature.name)
    values = values[np.isfinite(values)]
    if not len(values):
        return keys, "a number, with no value in the data"
    rule = resolve_rule(feature, defaults, "changes", reference)
    assert rule.kind == "number"
    ends = [-_rounded_up(-values.min()), _rounded_up(values.max())]
    keys |= {"step": rule.grid.step, "range": defaults.range or ends}
    kind = "a base-10 logarithm" if defaults.transform else "a number"
    return keys, f"{kind}, within {ends[0]:,.10g} to {ends[1]:,.10g}"


def _rounded_up(value: float) -> float:
    """To two digits. The report prints a range, and the data's extreme is one person's value."""
    return float(Context(2, ROUND_CEILING).create_decimal(f"{value:.7g}")) + 0.0
