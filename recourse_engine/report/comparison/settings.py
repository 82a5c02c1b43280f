"""How the inputs and settings of two runs differ."""

import json
import re
from collections.abc import Iterator
from typing import Any

from recourse_engine import words
from recourse_engine.audit_file.statistics import DEFAULT_BUDGETS
from recourse_engine.documents.blocks import Block, Bullets, Table
from recourse_engine.store.manifest import Manifest

LEVER_DEFAULTS = {"change": "any", "weight": 1, "difficulty": 3}
LESSER = re.compile(
    r"^(report|accept|reasons\.codes|what_if|groups\.labels|search\.partition_\w+)\b"
    r"|\.(label|unit|description|reason)$|\.level_labels\."
)


def _with_defaults(manifest: Manifest) -> dict[str, Any]:
    """So that a default which was written out is no change."""
    settings = manifest.settings.model_dump(mode="json", exclude={"model", "data", "reference"})
    if manifest.decision.target is None and settings["decision"]["threshold"] is None:
        settings["decision"]["threshold"] = manifest.decision.threshold
    if settings["statistics"]["budgets"] is None:
        settings["statistics"]["budgets"] = DEFAULT_BUDGETS[manifest.policy.measure]
    for table in (settings, *settings["scenarios"].values()):
        for keys in table["features"].values():
            keys |= {key: None for key, default in LEVER_DEFAULTS.items() if keys[key] == default}
    settings["features"] = {
        name: keys
        for name, keys in settings["features"].items()
        if {key: value for key, value in keys.items() if value is not None} != {"change": "none"}
    }
    return settings


def _flat(value: Any, key: str = "") -> dict[str, str]:
    if not isinstance(value, dict):
        return {} if value is None else {key: json.dumps(value, ensure_ascii=False)}
    parts = (_flat(inner, f"{key}.{name}".removeprefix(".")) for name, inner in value.items())
    flat = {name: text for part in parts for name, text in part.items()}
    is_listed_feature = key.rpartition(".")[0].endswith("features")
    return ({key: "listed"} if is_listed_feature else {}) | flat


def setting_blocks(old: Manifest, new: Manifest) -> Iterator[Block]:
    """Those that can change an answer come first."""
    was, now = (_flat(_with_defaults(run)) for run in (old, new))
    changed = [(x, was.get(x, "not set"), now.get(x, "not set")) for x in was | now]
    rows = [row for row in changed if row[1] != row[2]]
    inputs, lesser = list(_input_changes(old, new)), [row for row in rows if LESSER.search(row[0])]
    if inputs or not rows:
        yield Bullets(inputs or ["They are the same."])
    for caption, some in (
        ("Settings that can change a figure", [row for row in rows if row not in lesser]),
        ("Settings of wording and of running", lesser),
    ):
        yield from [Table(caption, ["Setting", "Old", "New"], some, 3, some is lesser)] * bool(some)


def _input_changes(old: Manifest, new: Manifest) -> Iterator[str]:
    before, after = old.identity(), new.identity()
    if old.inputs.model.sha256 == new.inputs.model.sha256:  # releases keep it as different JSON
        del after["the model"]
    if len({tuple(x.sha256 for x in run.inputs.other_models.values()) for run in (old, new)}) == 1:
        del after["the other models"]
    is_unsure = old.inputs.data[0].is_passed or new.inputs.data[0].is_passed
    how = ", or was only saved otherwise: a table from Python has no file's hash" * is_unsure
    for name, remark in (
        ("the model", ""),
        ("the other models", ""),
        ("the data", how),
        ("the reference data", how),
        ("the version of recourse-audit", ""),
    ):
        if after.get(name, before[name]) != before[name]:
            yield f"{words.capital(name)} changed{remark}."
