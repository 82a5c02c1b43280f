"""CSV as people and spreadsheets save it, staged as Parquet with every cell still text."""

import codecs
import csv
import gzip
import itertools
import lzma
import zipfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from recourse_engine.audit_file.sections import CsvSettings
from recourse_engine.errors import InputError, listed
from recourse_engine.model.levels import folded
from recourse_engine.places import as_path, in_store, is_remote
from recourse_engine.population.sources import ROW_FAULT, Source, chunks
from recourse_engine.population.values import read_numbers

SEPARATORS = ",;\t|"
HEADER_SEARCH_LINES = 50
BATCH_ROWS = 20_000
FEW_ROWS = 10
BAD_ARCHIVE = (EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
TOTAL_WORDS = {"total", "totals", "grand total", "subtotal", "sum"}


def stage(source: Source, wanted: Collection[str], settings: CsvSettings, target: Path) -> Source:
    """A column whose name differs from a wanted one in case or spacing gets the wanted name."""
    try:
        with _open(source, settings) as file:
            top = list(itertools.islice(file, HEADER_SEARCH_LINES))
            skipped, separator = _find_header(top, wanted, source, settings)
            reader = csv.reader(
                itertools.chain(top[skipped:], file),
                delimiter=separator,
                escapechar=settings.escape,
                # Otherwise a space belongs to its cell: a model may know both " own" and "own".
                skipinitialspace=separator == " " or f'{separator} "' in "".join(top),
                strict=True,
            )
            header = next(reader)
            _write(_records(reader, header, source), _columns(header, wanted, source), target)
    except UnicodeError as error:
        raise InputError(
            f'{source.path} is not {settings.encoding.upper()} text. Save it as "CSV UTF-8", or '
            'set csv.encoding, such as "cp1252" or "utf-16".'
        ) from error
    except csv.Error as error:
        raise InputError(
            f"{source.path} has a stray or unclosed quote, at or before line "
            f'{skipped + reader.line_num} ({error}). If it writes a quote as \\", set csv.escape.'
        ) from error
    except BAD_ARCHIVE as error:
        raise InputError(f"{source.path} can't be unpacked: it is damaged or cut short.") from error
    return replace(
        source, staged=str(target), missing=tuple(settings.missing), percent=settings.percent
    )


def _open(source: Source, settings: CsvSettings) -> TextIO:
    is_utf8 = codecs.lookup(settings.encoding).name == "utf-8"
    encoding, compression = (
        "utf-8-sig" if is_utf8 else settings.encoding,
        infer_compression(source.name),
    )
    path = as_path(source.path)
    store, name = in_store(path) if is_remote(path) else (LocalFileSystem(), source.path)
    if compression == "zip" and len(zipfile.ZipFile(store.open(name)).namelist()) != 1:
        raise InputError(f"{source.path} must hold one file. Unpack it, and name the folder.")
    return store.open(name, "rt", compression=compression, encoding=encoding, newline="")


def _name_key(name: str) -> str:
    return folded(name.replace("_", " ").replace("-", " "))


def _find_header(
    lines: list[str], wanted: Collection[str], source: Source, settings: CsvSettings
) -> tuple[int, str]:
    """The first line, and the separator, that give the most wanted columns."""
    keys = set(map(_name_key, wanted))
    best, found = (0, ","), 0
    for (at, line), separator in itertools.product(
        enumerate(lines), settings.separator or SEPARATORS
    ):
        cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])
        if (count := len(keys.intersection(map(_name_key, cells)))) > found:
            best, found = (at, separator), count
    if not found:
        raise InputError(
            f"{source.path} has no header: none of its first lines names any of {listed(wanted)}. "
            "If another character parts its cells, set csv.separator."
        )
    return best


def _columns(header: list[str], wanted: Collection[str], source: Source) -> dict[str, int]:
    # This is the name that pandas gives a column with none, and so the one that a model knows.
    header = [
        cell if cell.strip() else f"Unnamed: {at}"
        for at, cell in enumerate(header[: _width(header)])
    ]
    places = {}
    for name in wanted:
        exact = [at for at, cell in enumerate(header) if cell == name]
        found = exact or [
            at for at, cell in enumerate(header) if _name_key(cell) == _name_key(name)
        ]
        if len(found) > 1:
            raise InputError(f"{source.path} has {len(found)} columns named {name!r}.")
        if found:
            places[name] = found[0]
    # The others are kept for `init`, and so that a missing column can be given a suggestion.
    for at, cell in enumerate(header):
        if at not in places.values():
            places.setdefault(cell.strip(), at)
    return places


def _records(
    rows: Iterator[list[str]], header: list[str], source: Source
) -> Iterator[list[str | None]]:
    """Each person's cells, and last the fault of their line, if any."""
    width, first_rows = _width(header), list(itertools.islice(rows, BATCH_ROWS))
    most = _most_cells([row for row in first_rows if len(row) >= width], header, source)
    last: list[str] = []
    for row in itertools.chain(first_rows, rows):
        if row == header or not "".join(row).strip(" \t\xa0-="):
            continue  # a repeated header, an empty row or a ruled line
        last, fault = row, _fault(row, width, len(header), most)
        yield [*[None] * width, fault] if fault else [*row[:width], None]
    if last and _starts_like_a_total(last):
        raise InputError(f"The last row of {source.path} is a total, not a person. Remove it.")


def _width(header: list[str]) -> int:
    return max(at for at, cell in enumerate(header) if cell.strip()) + 1


def _most_cells(rows: list[list[str]], header: list[str], source: Source) -> int:
    """Some exports end every line but the header with a separator. R starts it with a row name."""
    usual = max(Counter(map(len, rows)).most_common(1) or [(0, 0)])[0]
    if usual <= len(header):
        return len(header)
    rows = [row for row in rows if len(row) == usual]
    counts_rows = all(row[0] == str(at) for at, row in enumerate(rows, start=1))
    if any(row[-1].strip() for row in rows) or (counts_rows and "id" not in header[0].casefold()):
        raise InputError(
            f"The lines of {source.path} have {usual} cells, and its header has {len(header)}. If "
            "they start with row names, as R writes them, add a name for those to the header."
        )
    return usual


def _fault(row: list[str], width: int, header_width: int, most: int) -> str | None:
    if not width <= len(row) <= most or "".join(row[header_width:]).strip():
        return f"the line has {len(row)} cells, and the header {width}"
    if "" not in row[:width]:
        return None
    if width > 2 and sum(map(bool, row)) == 1:
        return "the line has only one value, like a note"
    return "the line looks like a total" if _starts_like_a_total(row) else None


def _starts_like_a_total(row: list[str]) -> bool:
    """As "Total" does, or a spreadsheet's subtotal such as "North Total"."""
    label = folded(next(cell for cell in row if cell.strip())).rstrip(":")
    return label in TOTAL_WORDS or ("" in row and label.endswith(" total"))


def refuse_row_of_sums(source: Source, numeric: Collection[str]) -> None:
    """A spreadsheet's AutoSum leaves a last row with no label."""
    for name in (name for name in numeric if name in source.schema and source.rows > FEW_ROWS):
        parts = [
            read_numbers(text, source.dialect(name)).values for text, _ in chunks([source], name)
        ]
        numbers = np.concatenate(parts)
        above = numbers[:-1][np.isfinite(numbers[:-1])]
        stands_out = numbers[-1] > 2 * above.max(initial=0)  # or it could be a sum by chance
        if stands_out and np.isclose(numbers[-1], above.sum(), rtol=1e-9, atol=0):
            raise InputError(
                f"The last row of {source.path} holds the total of {name!r}, not a person. "
                "Remove it."
            )


def _write(records: Iterator[list[str | None]], places: dict[str, int], target: Path) -> None:
    places = places | {ROW_FAULT: -1}
    schema = pa.schema([(name, pa.string()) for name in places])
    with pq.ParquetWriter(target, schema) as writer:
        while batch := list(itertools.islice(records, BATCH_ROWS)):
            columns = list(zip(*batch, strict=True))
            writer.write_table(pa.table([columns[at] for at in places.values()], schema=schema))


def with_decimal_mark(source: Source, numeric: Collection[str], settings: CsvSettings) -> Source:
    """Finds the decimal mark from the numbers that only one mark can read, such as 0,5 or 12.25."""
    if settings.decimal:
        return replace(source, decimal=settings.decimal)
    votes, doubtful = {".": 0, ",": 0}, {}
    for name in (name for name in numeric if name in source.schema):
        for text, _ in chunks([source], name):
            marked = text.filter(text.str.contains("[.,]"))
            point, comma = (
                pl.Series(
                    read_numbers(marked, replace(source, decimal=mark).dialect(name)).values
                ).fill_nan(None)
                for mark in ".,"
            )
            votes["."] += int((point.is_not_null() & comma.is_null()).sum())
            votes[","] += int((comma.is_not_null() & point.is_null()).sum())
            if (point != comma).any():
                doubtful[name] = marked.filter(point != comma).str.contains(",").any()
    if doubtful and (all(votes.values()) or not any(votes.values())):
        only_points = not any(doubtful.values()) and not votes[","]
        if not (only_points and _separator_of(source, settings) == ","):
            raise InputError(
                f"In {source.path}, the column {listed(doubtful)} has numbers such as 1,234 or "
                '1.234, whose mark may be for thousands or for decimals. Set decimal = "." or '
                'decimal = "," under [csv] in the audit file.'
            )
    return replace(source, decimal="," if votes[","] > votes["."] else ".")


def _separator_of(source: Source, settings: CsvSettings) -> str:
    with _open(source, settings) as file:
        top = list(itertools.islice(file, HEADER_SEARCH_LINES))
    return _find_header(top, source.schema, source, settings)[1]
