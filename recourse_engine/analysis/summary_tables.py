"""The tables under `summary/`. docs/run-folder.md says what each column means."""

from collections.abc import Iterable
from typing import Any

import polars as pl


def _schema(text: str, whole: str = "", number: str = "", flag: str = "") -> pl.Schema:
    kinds = ((text, pl.String), (whole, pl.Int64), (number, pl.Float64), (flag, pl.Boolean))
    return pl.Schema({name: kind for names, kind in kinds for name in names.split()})


def _gaps(text: str = "", whole: str = "", number: str = "") -> pl.Schema:
    return _schema(
        f"attribute group reference metric verdict {text}",
        f"people reference_people {whole}",
        "difference low high ratio ratio_low ratio_high p_value p_unadjusted value reference_value "
        f"complement_ratio complement_ratio_low complement_ratio_high {number}",
        "flagged",
    )


CONDITIONS = pl.List(pl.Struct(_schema("subject relation level", number="number")))
CHANGES = pl.List(pl.Struct(_schema("feature level", number="move")))

SUMMARY_SCHEMAS = {
    "groups": _schema("attribute group metric", "people", "value low high least most"),
    "gaps": _gaps(),
    "curves": _schema("attribute group", "people", "budget value low high"),
    "features": _schema(
        "attribute group feature usual_level",
        "people",
        "movers changed changed_low changed_high increased increased_low increased_high "
        "decreased decreased_low decreased_high move move_low move_high "
        "cost cost_low cost_high cost_share cost_share_low cost_share_high",
    ),
    "dependence": _schema(
        "attribute group feature",
        "people unproven",
        "lost lost_low lost_high rise rise_low rise_high",
    ),
    "reasons": _schema("attribute group reference split part", number="difference low high"),
    "obstacles": _schema(
        "attribute group feature", "people", "effect low high worst worst_low worst_high"
    ),
    "checks": _schema("attribute group check subject", "people failed unproven", "value low high"),
    "sensitivity": _schema(
        "attribute group reference metric scenario verdict",
        "people",
        "difference low high ratio ratio_low ratio_high",
    ),
    "adjusted": _gaps(whole="unmatched reference_unmatched", number="raw explained"),
    "segments": _schema(
        "attribute group reference segment metric",
        "people reference_people",
        "value reference_value difference low high ratio ratio_low ratio_high",
    ),
    "calibrated": _gaps(),
    "subgroups": pl.Schema(
        [("description", pl.String()), ("conditions", CONDITIONS), *list(_gaps().items())[3:]]
    ),
    "plan_kinds": pl.Schema(_schema("attribute group", "people", "value") | {"changes": CHANGES}),
    "common_plans": pl.Schema(
        _schema(
            "attribute group",
            "plan people",
            "serves serves_low serves_high covered covered_low covered_high",
        )
        | {"changes": CHANGES}
    ),
    "shapes": _schema("attribute group feature", number="amount effect"),
}


def table(name: str, lines: Iterable[dict[str, Any]]) -> pl.DataFrame:
    """A figure that doesn't exist is null, never NaN."""
    return pl.DataFrame(list(lines), schema=SUMMARY_SCHEMAS[name]).fill_nan(None)
