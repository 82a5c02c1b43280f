"""Finds the files of a data set, and reads slices of their columns by name."""

import glob
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import polars as pl

from recourse_engine.errors import InputError, is_from_store, listed
from recourse_engine.model.levels import folded
from recourse_engine.places import as_path, in_store, is_remote, require_reachable, stamp_of
from recourse_engine.population.parquet_file import ParquetFile
from recourse_engine.population.values import MISSING_WORDS, Dialect

MANIFEST, LOCK = "manifest.json", ".recourse-audit.lock"
"""These mark a run's folder, which is never taken for data."""
DATA_SUFFIXES = {".parquet", ".csv", ".tsv"}
OTHER_TEXT_SUFFIXES = {".txt", ".dat", ".data", ".tab", ".psv"}
"""In a folder that has other data, these may as well be notes."""
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
DATE = "{date}"
CHUNK_ROWS = 250_000
ROW_FAULT = "\x00fault"
"""A column that a staged CSV gains, to say why a line could not be split into its cells."""

Each = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
"""As `map`, though perhaps in other processes."""
UNREADABLE = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


@dataclass(frozen=True)
class Source:
    """One input file."""

    path: str
    name: str
    """Its path below the data set's folder."""
    sha256: str = ""
    size: int = 0
    modified: int = 0
    rows: int = 0
    keys: dict[str, str | None] = field(default_factory=dict)
    """Columns that its hive folders give."""
    staged: str | None = None
    """For a CSV, the Parquet file that holds its cells as text while the run lasts."""
    decimal: str = "."
    missing: tuple[str, ...] = ()
    percent: str | None = None
    is_passed: bool = False
    """A table from Python, which is a file only while the run lasts."""

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        try:
            stored = self._file.schema
        except (*UNREADABLE, OSError) as error:
            if is_from_store(error):
                raise
            raise self._unreadable() from error
        return stored | {key: pl.String() for key in self.keys if key not in stored}

    def dialect(self, column: str) -> Dialect | None:
        """For a column that is text only because the file has no types."""
        if self.staged is None:  # a hive folder has a word of its own for no value
            return Dialect() if column in self.keys else None
        words = () if column in self.keys else (*MISSING_WORDS, *map(folded, self.missing))
        return Dialect(self.decimal, words, self.percent)

    def count_rows(self) -> int:
        try:
            return self._file.rows
        except (*UNREADABLE, OSError) as error:
            if is_from_store(error):
                raise
            raise self._unreadable() from error

    def read(self, columns: Sequence[str], start: int, length: int) -> dict[str, pl.Series]:
        try:
            found = self._file.read(columns, start, length)
        except UNREADABLE as error:
            raise self._unreadable() from error
        for name in columns:
            if name not in found:
                found[name] = pl.repeat(self.keys[name], length, dtype=pl.String, eager=True)
        return found

    def is_unchanged(self) -> bool:
        return stamp_of(as_path(self.path)) == (self.size, self.modified)

    @property
    def _file(self) -> ParquetFile:
        return ParquetFile(as_path(self.staged or self.path))

    def _unreadable(self) -> InputError:
        return InputError(
            f"{self.path} can't be read as Parquet: it is damaged, cut short or of another format."
        )


def chunks(sources: Sequence[Source], column: str) -> Iterator[tuple[pl.Series, Source]]:
    for source in sources:
        for start in range(0, source.rows, CHUNK_ROWS):
            length = min(CHUNK_ROWS, source.rows - start)
            yield source.read([column], start, length)[column], source


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_text(source: Source) -> bool:
    path = as_path(source.path)
    return path.suffix.lower() not in (".parquet", ".pq") and not _starts_as_parquet(path)


def locate(folder: Path, pattern: str, day: date) -> Path:
    """A path of the audit file. The folder's own name is no pattern."""
    path = as_path(pattern.replace(DATE, day.isoformat()))
    return path if is_remote(path) else folder.absolute() / path.expanduser()


def find_sources(place: Path, what: str, warnings: list[str] | None = None) -> list[Source]:
    """The files that a file name, a folder or a glob stands for, in sorted order."""
    require_reachable(place)
    root, found = _matches(place)
    inside = {file for match in found if match.is_dir() for file in _files_in(match, root)}
    chosen = {match for match in found if match.is_file()} | set(filter(_is_data, inside))
    others = {file for file in inside - chosen if _suffix(file) in OTHER_TEXT_SUFFIXES}
    if chosen and others and warnings is not None:
        warnings.append(
            f"These files of the {what} were left out: {listed(sorted(f.name for f in others))}. "
            "To read them, name the files with a glob."
        )
    files = sorted(chosen or others, key=lambda file: file.as_posix())
    if not files:
        fault = "holds no Parquet or CSV file" if found else "does not exist"
        raise InputError(f"The {what} {place} {fault}.")
    sources = [_source(file, root) for file in files]
    if len({is_text(source) for source in sources if source.size}) > 1:
        raise InputError(f"The {what} {place} holds both Parquet and CSV. Choose one with a glob.")
    return sources


def _matches(place: Path) -> tuple[Path, list[Path]]:
    if place.exists():
        return place if place.is_dir() else place.parent, [place]
    root = next(parent for parent in place.parents if parent.is_dir())
    return root, _visible(root, str(_below(place, root)), root)


def _visible(folder: Path, pattern: str, root: Path) -> list[Path]:
    if is_remote(folder):
        store, name = in_store(folder)
        found = (
            path[len(name) :].strip("/") for path in store.glob(f"{name.rstrip('/')}/{pattern}")
        )
        names = list(filter(None, found))
    else:
        names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207 (it follows links)
    return [folder / name for name in names if not _is_hidden(folder / name, root)]


def _files_in(folder: Path, root: Path) -> Iterator[Path]:
    return (path for path in _visible(folder, "**", root) if path.is_file())


def _is_hidden(path: Path, root: Path) -> bool:
    """Spark and Hive keep their own notes, such as _SUCCESS, under names that start so."""
    below = _below(path, root)
    if any(part[0] in "._" and "=" not in part for part in below.parts):
        return True
    return any(_is_run(root / str(folder)) for folder in (below, *below.parents[:-1]))


def _below(path: Path, root: Path) -> PurePosixPath:
    return PurePosixPath(*path.parts[len(root.parts) :])


def _is_run(folder: Path) -> bool:
    return (folder / LOCK).exists() or all((folder / n).exists() for n in (MANIFEST, "outcomes"))


def _suffix(path: Path) -> str:
    """Under that of any compression."""
    is_compressed = path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip")
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


def _is_data(path: Path) -> bool:
    return _suffix(path) in DATA_SUFFIXES or _starts_as_parquet(path)


def _starts_as_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _source(file: Path, root: Path) -> Source:
    name = _below(file, root)
    pairs = [part.split("=", 1) for part in name.parts[:-1] if "=" in part]
    keys = {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}
    return Source(str(file.resolve()), name.as_posix(), "", *stamp_of(file), 0, keys)
