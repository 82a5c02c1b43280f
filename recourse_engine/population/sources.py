"""Finds the files of a data set, and reads slices of their columns by name."""

import glob
import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from recourse_engine.errors import InputError

TEXT_SUFFIXES = (".csv", ".tsv")
HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
DATE = "{date}"
CHUNK_ROWS = 250_000
ROW_FAULT = "\x00fault"
"""A column that a staged CSV gains, to say why a line could not be split into its cells."""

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

    @cached_property
    def schema(self) -> dict[str, pl.DataType]:
        try:
            stored = dict(self._scan().collect_schema())
        except (*UNREADABLE, OSError) as error:
            raise self._unreadable() from error
        return stored | {key: pl.String() for key in self.keys if key not in stored}

    def is_untyped(self, column: str) -> bool:
        """Whether the column is text only because the file has no types."""
        return self.staged is not None or column in self.keys

    def count_rows(self) -> int:
        try:
            return int(self._scan().select(pl.len()).collect().item())
        except (*UNREADABLE, OSError) as error:
            raise self._unreadable() from error

    def read(self, columns: Sequence[str], start: int, length: int) -> dict[str, pl.Series]:
        """Polars decodes only the pages of the slice, so one huge row group is no burden."""
        try:
            stored = list(self._scan().collect_schema())
            # By place, not by name: Polars would take the name "^a.*$" for a pattern.
            places = [stored.index(name) for name in columns if name in stored]
            frame = self._scan().select(pl.nth(places)).slice(start, length).collect()
        except UNREADABLE as error:
            raise self._unreadable() from error
        found = frame.to_dict() if places else {}
        for name in columns:
            if name not in found:
                found[name] = pl.repeat(self.keys[name], length, dtype=pl.String, eager=True)
        return found

    def is_unchanged(self) -> bool:
        status = Path(self.path).stat()
        return (status.st_size, status.st_mtime_ns) == (self.size, self.modified)

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.staged or self.path, glob=False, hive_partitioning=False)

    def _unreadable(self) -> InputError:
        return InputError(
            f"{self.path} can't be read as Parquet: it is damaged, cut short or of another format. "
            "A text file needs the ending .csv."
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
    return Path(source.path).suffix.lower() in TEXT_SUFFIXES


def locate(folder: Path, pattern: str) -> Path:
    """A path of the audit file, with `{date}` as today. The folder's own name is no pattern."""
    path = Path(pattern.replace(DATE, date.today().isoformat())).expanduser()
    return folder.absolute() / path


def find_sources(place: Path, what: str) -> list[Source]:
    """The files that a file name, a folder or a glob stands for, in sorted order."""
    root, found = _matches(place)
    files = sorted({file for match in found for file in _files_of(match, root)}, key=Path.as_posix)
    if not files:
        fault = "holds no Parquet or CSV file" if found else "does not exist"
        raise InputError(f"The {what} {place} {fault}.")
    sources = [_source(file, root) for file in files]
    if len({is_text(source) for source in sources}) > 1:
        raise InputError(f"The {what} {place} holds both Parquet and CSV. Choose one with a glob.")
    return sources


def _matches(place: Path) -> tuple[Path, list[Path]]:
    if place.exists():
        return place if place.is_dir() else place.parent, [place]
    root = next(parent for parent in place.parents if parent.is_dir())
    names = glob.glob(str(place.relative_to(root)), root_dir=root, recursive=True)  # noqa: PTH207
    return root, [root / name for name in names if not _is_hidden(root / name, root)]


def _files_of(match: Path, root: Path) -> Iterator[Path]:
    if match.is_file():
        yield match
        return
    for name in glob.glob("**", root_dir=match, recursive=True):  # noqa: PTH207 (it follows links)
        if (
            (match / name).is_file()
            and not _is_hidden(match / name, root)
            and _is_data(match / name)
        ):
            yield match / name


def _is_hidden(path: Path, root: Path) -> bool:
    """Spark and Hive keep their own notes, such as _SUCCESS, under these names."""
    return any(part[0] in "._" and "=" not in part for part in path.relative_to(root).parts)


def _is_data(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", *TEXT_SUFFIXES):
        return True
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _source(file: Path, root: Path) -> Source:
    name, status = file.relative_to(root), file.stat()
    pairs = [part.split("=", 1) for part in name.parts[:-1] if "=" in part]
    keys = {unquote(key): None if value == HIVE_NULL else unquote(value) for key, value in pairs}
    return Source(
        str(file.resolve()), name.as_posix(), "", status.st_size, status.st_mtime_ns, 0, keys
    )
