"""The table of matched pairs. It is personal data, so no report has it."""

import polars as pl

from recourse_engine.analysis.lender.pairs import matched_pairs
from recourse_engine.analysis.summary import Summary
from recourse_engine.store import analysed_rows
from recourse_engine.store.row_tables import PAIRS
from recourse_engine.store.stored_run import StoredRun


def pairs_table(run: StoredRun, summary: Summary) -> pl.DataFrame:
    """With both people's ids and factors."""
    outcomes, factors = analysed_rows.read_outcomes(run), analysed_rows.read_factors(run)
    references = {split.attributes: split.reference for split in summary.single_splits}
    lines = [
        (pair.group.attribute, pair.group.label, reference.label, *pair[1:])
        for attribute in analysed_rows.read_attributes(run)
        if (reference := references.get((attribute.name,)))
        for pair in matched_pairs(outcomes, attribute, reference, factors)
    ]
    table, manifest = pl.DataFrame(lines, PAIRS, orient="row"), run.manifest
    names = {manifest.columns[x]: "id" for x in [manifest.settings.id] if x}
    names |= {factor.stored_as: factor.stored_as for factor in manifest.factors}
    rows = pl.concat([table["row"], table["reference_row"]]).unique().sort().to_numpy()
    known = run.lines("outcomes", rows).select("row", *names).rename(names)
    for side in ("", "reference_"):
        sided = known.select(pl.all().name.prefix(side))
        table = table.join(sided, f"{side}row", "left", maintain_order="left")
    return table
