"""The run folder on disk: who may write to it, and how files come to appear whole."""

import hashlib
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import polars as pl

from recourse_engine.errors import InputError

MANIFEST = "manifest.json"
MODEL_COPY = "model.json"
WORK = "work"
"""What only an unfinished run needs: its manifest, receipts, staged CSV and half-written files."""
LOCK = ".recourse-audit.lock"
"""Made first and never removed, so it also marks the folder as ours."""


def part_name(table: str, partition: int) -> str:
    return f"{table}/part-{partition:06}.parquet"


def write_whole(folder: Path, name: str, content: bytes) -> str:
    """Returns the content's SHA-256."""
    draft, target = folder / WORK / f"{uuid.uuid4().hex}.tmp", folder / name
    for parent in (draft.parent, target.parent):
        parent.mkdir(exist_ok=True)
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    return hashlib.sha256(content).hexdigest()


def parquet_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, compression_level=1)
    return buffer.getvalue()


def new_dated_folder(parent: Path) -> Path:
    """Named by UTC, so that names sort by time all year."""
    stamp = datetime.now(UTC).strftime("%Y-%m-%dT%H%M%SZ")
    for attempt in count(1):
        folder = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            break
    return folder


def run_before(folder: Path) -> Path | None:
    """The latest finished run among the dated folders beside this one."""
    finished = (path.parent for path in folder.parent.glob(f"????-??-??T*Z*/{MANIFEST}"))
    return max((other for other in finished if other.name < folder.name), default=None)


def add_file(folder: Path, name: str, content: bytes) -> None:
    """Adds to a finished run what is not part of it, so the manifest doesn't list it."""
    with claimed(folder):
        write_whole(folder, name, content)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system drops the lock when its process ends, however it ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another run is writing to {folder}. Wait, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claimed(folder: Path, is_new: bool = False) -> Iterator[None]:
    """Holds a folder that is empty or a run's. If no run comes to start, it leaves no trace."""
    if folder.exists() and not _is_ours(folder):
        raise InputError(
            f"{folder} holds something other than a run. Choose a new or empty folder."
        )
    made = [
        path
        for path in (folder, *folder.parents)
        if not path.exists() or (is_new and path == folder)
    ]
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder):
        (folder / WORK).mkdir(exist_ok=True)
        try:
            yield
        finally:
            if (folder / MANIFEST).exists() or not (folder / WORK / MANIFEST).exists():
                shutil.rmtree(folder / WORK, ignore_errors=True)
            if [path.name for path in folder.iterdir()] == [LOCK]:
                (folder / LOCK).unlink()
                with suppress(OSError):
                    for path in made:
                        path.rmdir()


def _is_ours(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    names = {path.name for path in folder.iterdir()}
    if MANIFEST in names:  # whether it is ours shows when it is parsed
        return LOCK in names or {"outcomes", MODEL_COPY} <= names
    return not names or (
        LOCK in names and (names <= {LOCK, WORK} or (folder / WORK / MANIFEST).exists())
    )
