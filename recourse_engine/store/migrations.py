"""Reads an older manifest as today's. The file on disk stays as it is."""

from typing import Any

Document = dict[str, Any]

FIRST_FORMAT = {"checks": 2} | dict.fromkeys(
    "adjusted segments calibrated subgroups plan_kinds common_plans shapes pooled".split(), 3
)
"""Of the summary's tables that format 1 lacks."""
BEFORE_FORMAT_3 = {"min_rate_ratio": None, "subgroups": False, "calibrated": False}
"""Tests that older summaries didn't make. They would change every corrected p-value."""


def migrated(manifest: Document) -> Document:
    if manifest["format_version"] == 1:
        # Its summary compared costs to the last bit, and `verify` must do the same.
        manifest["settings"]["statistics"]["cost_tolerance"] = 0.0
        for policy in (manifest["policy"], *manifest["scenarios"].values()):
            for rule in policy["rules"]:
                _mark_ends_taken_from_people(rule, manifest["settings"])
    if manifest["format_version"] < 3:
        manifest["settings"]["statistics"] |= BEFORE_FORMAT_3
    return manifest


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
