"""Each refused person's reasons and cheapest plan, in words and in columns."""

import io
from pathlib import Path

import polars as pl

from recourse_engine.analysis.plans.principal_reasons import MOST_REASONS
from recourse_engine.commands.cases.building import Cases, Lines
from recourse_engine.documents.sheets import MOST_SHEET_ROWS, as_workbook
from recourse_engine.errors import InputError
from recourse_engine.report.person.case import Case
from recourse_engine.report.person.plan import in_words
from recourse_engine.report.wording.names import Names
from recourse_engine.store.folder import parquet_bytes, require_new, write_new
from recourse_engine.store.stored_run import StoredRun

STARTS_A_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
PLAIN_NUMBER = r"^-\d+(\.\d+)?$"


def export(run: StoredRun, file: Path) -> str:
    """Returns what there is to tell."""
    writers = {".csv": _csv, ".parquet": parquet_bytes, ".xlsx": _xlsx}
    if (write := writers.get(file.suffix.lower())) is None:
        raise InputError(f"{file.name} must end in .csv, .parquet or .xlsx.")
    require_new(file)
    cases = Cases(run)
    table = pl.concat(
        _table(cases, *some) for at in run.manifest.partitions for some in cases.refused(at)
    )
    write_new(file, write(table), is_private=True)
    told = f"Wrote {len(table):,} people whom the model refuses to {file}. It holds personal data."
    if "recorded" in table.schema:
        told += f" The lender approved {(table['recorded'] == 'approved').sum():,} of them."
    return told


def _table(cases: Cases, lines: Lines, found: list[Case]) -> pl.DataFrame:
    run, table = cases.run, lines.outcomes.select("row", "status", "cost")
    if (name_of_id := run.manifest.settings.id) is not None:
        ids = lines.outcomes.get_column(run.manifest.columns[name_of_id])
        table = table.insert_column(1, ids.alias("id"))
    texts = _texts(found, cases.account.names)
    if run.manifest.settings.population.recorded:
        texts = {"recorded": [case.recorded for case in found], **texts}
    table = table.hstack(pl.DataFrame(texts, dict.fromkeys(texts, pl.String)))
    moves = pl.concat([lines.changes.drop("cost"), lines.effects]).filter(plan=0)
    levers = run.manifest.policy.features
    followers = (x for x in run.judge.moved_by(levers) if x not in run.manifest.links.unnamed)
    for name in (*levers, *followers):
        kind = "number" if run.model.feature(name).levels is None else "level"
        columns = (pl.col(f"{when}_{kind}").alias(f"{when}_{name}") for when in ("old", "new"))
        moved = moves.filter(feature=name).select("row", *columns)
        table = table.join(moved, "row", "left", maintain_order="left")
    return table


def _texts(found: list[Case], names: Names) -> dict[str, list[str | None]]:
    def of_first_plan(part: str) -> list[str | None]:
        parts = (getattr(case.plans[0], part) if case.plans else () for case in found)
        return ["; ".join(in_words(change, names) for change in each) or None for each in parts]

    texts = {"plan": of_first_plan("changes"), "what_follows": of_first_plan("effects")}
    texts["reasons"] = ["; ".join(x.in_words for x in case.reasons) or None for case in found]
    for column, key in (("reason", "name"), ("code", "code"), ("direction", "direction")):
        for rank in range(MOST_REASONS):
            reasons = (case.reasons[rank] if case.reasons[rank:] else None for case in found)
            texts[f"{column}_{rank + 1}"] = [getattr(reason, key, None) for reason in reasons]
    return texts


def _csv(table: pl.DataFrame) -> bytes:
    """An apostrophe keeps a spreadsheet from running a cell. The mark tells it the encoding."""
    buffer, texts = io.BytesIO(), pl.col(pl.String)
    guarded = texts.str.replace(STARTS_A_FORMULA, "'$1")
    as_text = pl.when(texts.str.contains(PLAIN_NUMBER)).then(texts).otherwise(guarded)
    table.with_columns(as_text).write_csv(buffer, include_bom=True)
    return buffer.getvalue()


def _xlsx(table: pl.DataFrame) -> bytes:
    if len(table) > MOST_SHEET_ROWS:
        raise InputError(f"{len(table):,} people don't fit in a sheet. Export as .csv or .parquet.")
    # A spreadsheet keeps 15 digits of a number, and an id may have more.
    return as_workbook({"refused": table.with_columns(pl.col("^id$").cast(pl.String))})
