"""The tables with a line for each person or change. docs/run-folder.md explains the columns."""

from collections.abc import Collection, Iterable

import polars as pl

OUTCOMES = pl.Schema(
    {
        "row": pl.Int64,
        "status": pl.String,
        "score": pl.Float64,
        "prediction": pl.Float64,
        "cost": pl.Float64,
        "lower_bound": pl.Float64,
        "changes": pl.Int32,
        "plans": pl.Int32,
        "plans_proven": pl.Boolean,
        "problem": pl.String,
    }
)
"""The id, the groups, the controls and the facts follow these."""

CHANGES = pl.Schema(
    {
        "row": pl.Int64,
        "plan": pl.Int32,
        "feature": pl.String,
        "old_number": pl.Float64,
        "new_number": pl.Float64,
        "old_level": pl.String,
        "new_level": pl.String,
        "cost": pl.Float64,
    }
)

EFFECTS = pl.Schema({name: kind for name, kind in CHANGES.items() if name != "cost"})
CHECKS = pl.Schema(
    {"row": pl.Int64, "check": pl.String, "subject": pl.String, "proven": pl.Boolean}
)
FREED = pl.Schema({"row": pl.Int64, "kind": pl.String, "rule": pl.String, "proven": pl.Boolean})
PAIRS = pl.Schema(
    dict.fromkeys(("attribute", "group", "reference"), pl.String)
    | {"row": pl.Int64, "reference_row": pl.Int64, "distance": pl.Float64}
)
"""It is one file for the whole run. Both people's ids and factors follow."""
PEOPLE = pl.Schema({"row": pl.Int64})
"""The columns that models and rules read follow: numbers as Float64, and levels as String."""

WHAT_IF = pl.Schema(
    {
        "row": pl.Int64,
        "fixed_feature": pl.String,
        "scenario": pl.String,
        "status": pl.String,
        "cost": pl.Float64,
        "lower_bound": pl.Float64,
        "changes": pl.Int32,
    }
)

ROW_TABLES = {
    "outcomes": OUTCOMES,
    "changes": CHANGES,
    "effects": EFFECTS,
    "people": PEOPLE,
    "what_if": WHAT_IF,
    "checks": CHECKS,
    "freed": FREED,
}


def stored_names(columns: Iterable[str], facts: Collection[str]) -> dict[str, str]:
    """A user's column keeps its name, unless the outcomes use it or it looks like a pattern."""
    names = {name: name for name in columns}
    for name in names:
        if name in OUTCOMES or name in facts or name in ("*", "") or name.startswith("^"):
            stored = f"input_{name}"
            while stored in names or stored in names.values():
                stored = f"input_{stored}"
            names[name] = stored
    return names
