"""The run folder, on a disk or in a store: who may write to it, and how files come to appear whole.

Nothing is written before `require_usable` has passed, and nothing is deleted or replaced unless
we wrote it.
"""

import hashlib
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import polars as pl

from recourse_engine.audit_file.sections import AuditFile
from recourse_engine.errors import InputError
from recourse_engine.places import in_store, is_remote, make_folder, require_reachable
from recourse_engine.population.sources import LOCK, MANIFEST, sha256_of

MODEL_COPY, OTHER_MODELS, COMPARISON = "model.json", "other_models", "comparison.txt"
WORK = "work"
"""What only an unfinished run needs: its manifest, receipts, staged CSV and half-written files."""
WORK_FILES = re.compile(
    r"manifest\.json|(solve|what_if)-\d{6}\.json|data-\d{6}\.parquet"
    r"|[0-9a-f]{32}\.tmp|[0-9a-f]{64}\.written"
)


def other_model_names(audit: AuditFile) -> dict[str, str]:
    """Each one's name in the folder, with its path as written. Those that must agree come first."""
    paths = [*audit.plans.other_models, *audit.what_if.other_models]
    return {f"{OTHER_MODELS}/{at}.json": path for at, path in enumerate(paths, start=1)}


def part_name(table: str, partition: int) -> str:
    return f"{table}/part-{partition:06}.parquet"


def write_whole(folder: Path, name: str, content: bytes) -> str:
    """Returns the content's SHA-256."""
    if is_remote(folder):  # an object appears whole by itself
        store, key = in_store(folder / name)
        store.pipe_file(key, content)
    else:
        _write_by_draft(folder / WORK / f"{uuid.uuid4().hex}.tmp", folder / name, content)
    return hashlib.sha256(content).hexdigest()


def _write_by_draft(draft: Path, target: Path, content: bytes) -> None:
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


def move_in(file: Path, target: Path) -> None:
    if is_remote(target):
        store, key = in_store(target)
        store.put_file(str(file), key)
    else:
        shutil.move(file, target)


def digest_of(path: Path) -> str | None:
    """None if there is no such file."""
    with suppress(FileNotFoundError, IsADirectoryError, NotADirectoryError):
        return sha256_of(path)
    return None


def require_new(file: Path) -> None:
    require_reachable(file)
    if file.exists():
        raise InputError(f"{file} exists already. Choose another name.")


def write_new(file: Path, content: bytes) -> None:
    """For a file outside a run, which never replaces another."""
    require_new(file)
    make_folder(file.parent)
    with file.open("xb") as stream:
        stream.write(content)


def make_room(folder: Path, name: str, content: bytes, ours: Collection[str]) -> str | None:
    """Sets aside a file of this name, such as a signed PDF, unless its hash shows that we wrote it.

    Returns its new name. The note in `work` lets an attempt after a crash know our files.
    """
    write_whole(folder, f"{WORK}/{hashlib.sha256(content).hexdigest()}.written", b"")
    if (digest := digest_of(folder / name)) is None:
        return None
    is_ours = digest in ours or (folder / WORK / f"{digest}.written").exists()
    return None if is_ours else set_aside(folder, name)


def set_aside(folder: Path, name: str) -> str:
    kept = f"kept-{sha256_of(folder / name)[:12]}-{Path(name).name}"
    write_whole(folder, kept, (folder / name).read_bytes())
    (folder / name).unlink()
    return kept


def clear_work(folder: Path) -> None:
    ours = [path for path in (folder / WORK).glob("*") if WORK_FILES.fullmatch(path.name)]
    if is_remote(folder):
        if ours:
            in_store(folder)[0].rm([in_store(path)[1] for path in ours])
        return
    for path in ours:
        path.unlink(missing_ok=True)
    with suppress(OSError):  # someone else has put a file there
        (folder / WORK).rmdir()


def parquet_bytes(table: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    table.write_parquet(buffer, compression_level=1)
    return buffer.getvalue()


def dated_name(time: datetime) -> str:
    """By UTC, so that names sort by time all year."""
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H%M%SZ")


def new_dated_folder(parent: Path) -> Path:
    stamp = dated_name(datetime.now(UTC))
    parent.mkdir(parents=True, exist_ok=True)
    for attempt in count(1):
        folder = parent / (stamp if attempt == 1 else f"{stamp}-{attempt}")
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


def run_before(folder: Path) -> Path | None:
    """The latest finished run among the dated folders beside this one."""
    finished = (path.parent for path in folder.parent.glob(f"????-??-??T*Z*/{MANIFEST}"))
    return max((other for other in finished if other.name < folder.name), default=None)


def require_folder(path: Path) -> None:
    """Whether it exists yet or not."""
    require_reachable(path)
    nearest = next(place for place in (path, *path.parents) if place.exists())
    if not nearest.is_dir():
        raise InputError(f"{path} can't be a folder, because {nearest} is a file.")


def require_usable(folder: Path) -> None:
    """The folder must be new, empty or a run's. This only reads."""
    require_folder(folder)
    if folder.exists() and not _is_ours(folder):
        raise InputError(
            f"{folder} holds something other than a run. Choose a new or empty folder."
        )


def _is_ours(folder: Path) -> bool:
    for manifest in (folder / MANIFEST, folder / WORK / MANIFEST):
        if manifest.exists():
            return _is_our_manifest(manifest)
    names = {path.name for path in folder.iterdir()}
    only_drafts = all(re.fullmatch(r"[0-9a-f]{32}\.tmp", p.name) for p in (folder / WORK).glob("*"))
    return not names or (LOCK in names and names <= {LOCK, WORK} and only_drafts)


def _is_our_manifest(path: Path) -> bool:
    try:
        return "recourse-audit" in json.loads(path.read_bytes())["versions"]
    except (ValueError, LookupError, TypeError, IsADirectoryError):
        return False
