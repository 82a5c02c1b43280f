"""Drafts a commented audit file from a model and data."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import tomlkit

from recourse_engine.analysis.plans.patterns import shared_start
from recourse_engine.audit_file.policies import with_model_defaults
from recourse_engine.audit_file.sections import AuditFile, CsvSettings, GroupSettings
from recourse_engine.commands.draft import guesses
from recourse_engine.commands.draft.rules import RuleDraft
from recourse_engine.commands.draft.toml_text import comment, key, value
from recourse_engine.errors import InputError, Problems, listed
from recourse_engine.model.building import Unsaid
from recourse_engine.model.column import ColumnType
from recourse_engine.model.decision import is_second_class
from recourse_engine.model.load import parse_model, read_model_file
from recourse_engine.model.model import Model
from recourse_engine.notices import Notice
from recourse_engine.places import is_remote
from recourse_engine.policy.own_columns import with_own_columns
from recourse_engine.policy.reference import Reference
from recourse_engine.policy.section import validated
from recourse_engine.policy.settings import FeatureSettings
from recourse_engine.population import attributes, dataset
from recourse_engine.population.files.sources import Source
from recourse_engine.population.ids import id_notices
from recourse_engine.population.protected import looks_like_group, words_of
from recourse_engine.population.screening import PROBABILITY_ROUNDING, Screened
from recourse_engine.population.signs import Signs
from recourse_engine.population.survey import Asked, Survey
from recourse_engine.population.values import is_readable_type
from recourse_engine.run.prepare.inputs import Checked
from recourse_engine.run.request import Request

AGE_BANDS = [25, 40, 62]
MOST_GROUP_COLUMNS, MOST_OTHER_COLUMNS = 4, 100
HEADER = """\
# A draft by `recourse-audit init`. What it says about people is GUESSED from names and values.
# Review the favourable outcome, the groups and every feature before you rely on the audit."""


def draft(
    model_path: Path, data_path: Path, folder: Path | None, trust_pickle: bool, csv: dict[str, Any]
) -> tuple[str, list[str]]:
    """The text, and warnings about the data.

    Paths are written relative to `folder`, or in full if the file's place is not known.
    """
    dialect = validated(CsvSettings, csv, "An option for CSV")
    checked = Checked(Request({}, data_path), AuditFile(csv=dialect), set(), Problems())
    loaded = read_model_file(model_path, trust_pickle, checked.known)
    model = parse_model(loaded.content, lambda _: True)
    numeric = [name for name, feature in model.given.items() if feature.levels is None]
    with TemporaryDirectory() as scratch:
        notices = loaded.unsaid.notices
        data = dataset.open_sources(
            data_path.absolute(),
            "data",
            model.given,
            numeric,
            dialect,
            Path(scratch),
            notices,
            True,
        )
        found = _survey(model, data, loaded.unsaid, notices)
        warnings, rules = list(map(str, notices)), _rule_draft(model, found)
        parts = [
            [HEADER, *(comment(f"WARNING: {text}") for text in warnings)],
            _inputs(model_path, data_path, folder, model, data, loaded.fitted is not None),
            _decision(model, with_own_columns(model, found.people(model))),
            [
                "[plans]",
                "max_changes = 3  # the most features that one plan may change",
                "count = 1  # plans a person",
            ],
            _groups(data, rules),
            ["[report]", "draft = true  # page one says so. Delete this once you have reviewed it"],
            ["[csv]", tomlkit.dumps(csv)] if csv else [],
            *rules.tables(),
        ]
        text = "\n\n".join(filter(None, ("\n".join(lines).strip() for lines in parts)))
        return f"{text}\n", warnings


def _survey(model: Model, data: list[Source], unsaid: Unsaid, notices: list[Notice]) -> Survey:
    problems = Problems()
    features = dataset.check_features(data, list(model.given.values()), model.given, problems)
    problems.raise_any()
    if not any(source.rows for source in data):
        raise InputError("The data has no rows, so there is nobody to audit.")
    asked = [Asked(feature, ColumnType(codes=feature.codes), feature) for feature in features]
    found = Survey.of(Screened.whole(data), asked)
    for feature, kind, _ in asked:
        with problems.collect():
            column = found.columns[feature.name]
            fitted = model.as_fitted(feature.name)
            notices += Signs(fitted, kind, column, data[0], True, False, unsaid).notices()
    problems.raise_any()
    return found


def _rule_draft(model: Model, found: Survey) -> RuleDraft:
    """Reads the data's other numbers too: a ratio's parts need not be model inputs."""
    data = found.data.sources
    others = [
        name
        for name in _columns(data)
        if name not in model.index and not guesses.looks_like_id(name)
    ]
    numeric = [name for name in others if not dataset.Probe(data, []).is_text(name)][
        :MOST_OTHER_COLUMNS
    ]
    wide = model.with_columns(dict.fromkeys(numeric))
    more = Survey.of(
        found.data, [Asked(wide.feature(name), ColumnType(), None) for name in numeric]
    )
    found = replace(found, columns={**found.columns, **more.columns})
    types = dataset.column_types(data, wide.index)
    unread = model.index.keys() - model.inputs.keys()
    wide = wide.over([feature for feature in wide.features if feature.name not in unread])
    listed_all = AuditFile(features=dict.fromkeys(model.given, FeatureSettings()))
    rises = not model.classes or is_second_class(model, guesses.favourable_class(model))
    return RuleDraft(
        wide,
        found.people(wide),
        Reference(lambda name: found.data.counted(wide.feature(name)), types.__getitem__),
        with_model_defaults(listed_all, model).features,
        1 if rises else -1,
        {*model.index, *_columns(data)},
    )


def _columns(data: Sequence[Source]) -> list[str]:
    kinds = next(source.schema for source in data if source.rows)
    return [name for name in dataset.Probe(data, []).columns if is_readable_type(kinds[name])]


def _inputs(
    model_path: Path,
    data_path: Path,
    folder: Path | None,
    model: Model,
    data: list[Source],
    is_pickle: bool,
) -> Iterator[str]:
    for name, path in (("model", model_path), ("data", data_path)):
        if folder and not is_remote(folder) and not is_remote(path):
            yield (
                f"{name} = "
                f"{value(Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix())}"
            )
        else:
            yield f"{name} = {value(path.resolve().as_posix())}"
    if is_pickle:
        yield "trust_pickle = true  # loading a pickle runs its code"
    for name in _columns(data):
        if (
            guesses.looks_like_id(name)
            and name not in model.inputs
            and not any(id_notices(Screened.whole(data), name))
        ):
            yield f"id = {value(name)}  # a guess"
            break


def _decision(model: Model, people: np.ndarray) -> Iterator[str]:
    yield "[decision]"
    if model.classes:
        classes = listed(model.class_names or model.classes)
        guess = comment(
            f"A GUESS. Which of {classes} do people want? If 1 means default, write 0, and reverse "
            "each direction below."
        )
        yield f"{guess}\nfavourable = {value(guesses.favourable_class(model))}"
        yield "threshold = 0.5  # approved when the probability of that class is above this"
        return
    middle = float(np.nanmedian(model.score(people)))
    middle = float(f"{np.exp(middle) if model.link == 'log' else middle:.4g}")
    if model.link == "points":
        yield f"cutoff = {value(middle)}  # A GUESS: the median. Write the least points that pass"
        return
    yield "# A GUESS: approved when the prediction is at least the median."
    yield f"target = [{value(middle)}, inf]"


def _probabilities(rules: RuleDraft) -> dict[str, dict[str, str]]:
    """Columns that add up to at most 1: all of them together, or else those that start alike."""
    columns = {
        n: x
        for n, x in rules.columns.items()
        if n not in rules.model.inputs and guesses.looks_like_probability(n, x)
    }

    def adds_up(names: list[str]) -> bool:
        return bool(
            np.nansum([columns[n] for n in names], axis=0).max() <= 1 + PROBABILITY_ROUNDING
        )

    sets = [list(alike) for _, alike in groupby(columns, lambda name: shared_start([name]))]
    found = {}
    for names in [list(columns)] if columns and adds_up(list(columns)) else filter(adds_up, sets):
        start = shared_start(names)
        found[f"estimated {start.strip('_-. ') or 'group'}"] = {
            n.removeprefix(start): n for n in names
        }
    return found


def _groups(data: list[Source], rules: RuleDraft) -> Iterator[str]:
    estimated = _probabilities(rules)
    shares = {column for levels in estimated.values() for column in levels.values()}
    columns: list[str] = []
    bands: dict[str, list[int]] = {}
    for name in filter(looks_like_group, (n for n in _columns(data) if n not in shares)):
        is_age = words_of(name) <= {"age", "applicant", "person", "years", "in"}
        for banding in ([{name: AGE_BANDS}] if is_age else []) + [{}]:
            problems, notices = Problems(), list[Notice]()
            settings = GroupSettings.model_validate(
                {"columns": [*columns, name], "bands": bands | banding}
            )
            attributes.find_attributes(data, AuditFile(groups=settings), None, problems, notices)
            if (
                not problems
                and not any(x.is_grave for x in notices)
                and len(columns) < MOST_GROUP_COLUMNS
            ):
                columns, bands = [*columns, name], bands | banding
                break
    yield "[groups]"
    hint = "guessed from the names" if columns else "no name looked like a group: add yours"
    yield f"columns = {value(columns)}  # {hint}"
    yield from (f"bands.{key(name)} = {value(edges)}" for name, edges in bands.items())
    for name, levels in estimated.items():
        yield f"probabilities.{key(name)} = {value(levels)}  # A GUESS: each group's probability"
