"""Reads an older manifest as today's."""

import re
from dataclasses import asdict
from typing import Any

from recourse_engine.errors import InputError
from recourse_engine.notices import Code, Notice

Document = dict[str, Any]
FORMAT_VERSION = 4


def migrated(manifest: Document, where: object) -> Document:
    version = manifest["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{where} has format_version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade recourse-audit to open it."
        )
    if version not in (*STEPS, FORMAT_VERSION):
        raise InputError(f"{where} has format_version {version}, which no release wrote.")
    for step in (step for oldest, step in STEPS.items() if oldest >= version):
        step(manifest)
    return manifest | {"format_version": FORMAT_VERSION}


def hashed_keys(manifest: Document) -> Document:
    """Those that its own hash covers."""
    left_out = ("outputs",) if manifest["format_version"] == 1 else ()
    return {key: value for key, value in manifest.items() if key not in left_out}


def _from_1_to_3(manifest: Document) -> None:
    manifest |= {"unhashed": ["comparison.txt"]}
    for policy in (manifest["policy"], *manifest["scenarios"].values()):
        for rule in policy["rules"]:
            _mark_ends_taken_from_people(rule, manifest["settings"])


def _from_3_to_4(manifest: Document) -> None:
    manifest |= {"is_read_by_earlier_release": True, "is_summary_current": False}
    manifest["notices"] = list(map(asdict, as_notices(manifest["warnings"])))
    if not manifest.get("profile"):  # it began in format 1
        manifest |= {"profile": {}, "checks_plans": False}
    manifest["profile"]["baseline"] = manifest["profile"].get("baseline") or {}
    if (parts := manifest["profile"].get("just_approved")) is not None:
        manifest["profile"]["reasons"] = {"parts": parts, "source": "data"}
    _gather_column_types(manifest)
    _keep_formulas_as_they_were_read(manifest.get("links", {}))
    settings = manifest["settings"]
    manifest["what_if_sample"] = settings["what_if"]["sample"]
    others = (settings.get(table, {}).get("other_models", ()) for table in ("plans", "what_if"))
    settings["offset_also_in"] = [x for some in others for x in some if settings.get("offset")]


STEPS = {1: _from_1_to_3, 3: _from_3_to_4}


def _mark_ends_taken_from_people(rule: Document, settings: Document) -> None:
    """Format 1 ended a range at the last amount before a code, which no report may print."""
    if not rule.get("special"):
        return
    tables = [settings, *settings["scenarios"].values()]
    written = [
        float(end)
        for table in tables
        for end in table["features"].get(rule["feature"], {}).get("range") or ()
    ]
    for end in ("low", "high"):
        if rule[end] not in written:
            rule[f"{end}_by_code"], rule[end] = rule[end], None


def as_notices(warnings: list[str]) -> list[Notice]:
    """Before format 4, a grave warning said so in capitals."""
    is_grave = re.compile("CHECK THE|MOST VALUES|is EMPTY").search
    return [Notice(Code.earlier_release, text).grave_if(is_grave(text)) for text in warnings]


def _gather_column_types(manifest: Document) -> None:
    """Formulas took every column for 64 bits, and no formula could give a code."""
    links = manifest.setdefault("links", {})
    codes = {name: each["codes"] for name, each in manifest.get("readable", {}).items()}
    links["types"] = {name: {"codes": x} for name, x in (codes | links.get("codes", {})).items()}
    links |= {"formulas_name_codes": False, "bounds_threshold": False}
    for policy in (manifest["policy"], *manifest["scenarios"].values()):
        for rule in (rule for rule in policy["rules"] if "grid" in rule):
            bits = 32 if rule["grid"]["float32"] else 64
            rule["grid"]["column"] = {"bits": bits, "codes": rule.get("special", [])}


def _keep_formulas_as_they_were_read(links: Document) -> None:
    for key in {"derived", "constraints"} & links.keys():
        links[key] = {name: _as_once_read(text) for name, text in links[key].items()}
    links["require"] = list(map(_as_once_read, links.get("require", ())))
    links |= {key: _as_once_read(links[key]) for key in ("threshold", "where") if links.get(key)}


def _as_once_read(text: str) -> str:
    """`a > b IS NULL` tested b, and a third argument of `round` was passed over."""
    if not re.search(r"\bis\b|null\b|round", text, re.IGNORECASE):
        return text
    from sqlglot import exp, parse_one  # slow to import

    tree = parse_one(text, into=exp.Condition)
    as_written = tree.sql()
    for node in list(tree.find_all(exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Round)):
        whole = node.parent if isinstance(node.parent, exp.Not) else node
        if isinstance(node, exp.Round):
            node.set("truncate", None)
        elif isinstance(whole.parent, exp.Predicate):
            whole.replace(exp.paren(whole))
    return text if tree.sql() == as_written else tree.sql()
