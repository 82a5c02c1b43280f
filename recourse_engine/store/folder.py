"""The run folder, on a disk or in a store: who may write to it, and how files come to appear whole.

Nothing is written before `require_usable` has passed, and nothing is deleted or replaced unless
we wrote it.
"""

import fnmatch
import hashlib
import io
import json
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

import polars as pl

from recourse_engine.audit_file.sections import AuditFile
from recourse_engine.errors import InputError
from recourse_engine.places import create, in_store, is_remote, kind_of, listing, make_folder
from recourse_engine.population.files.finding import LOCK, MANIFEST
from recourse_engine.population.files.sources import sha256_of
from recourse_engine.store.lock import require_still_held

MODEL_COPY, OTHER_MODELS, COMPARISON = "model.json", "other_models", "comparison.txt"
SUMMARY_JSON, PAIRS_FILE = "summary.json", "pairs.parquet"
WORK = "work"
"""What only an unfinished run needs: its manifest, receipts, staged CSV and half-written files."""
DATED = "%Y-%m-%dT%H%M%SZ"
SHAREABLE = re.compile(
    r"(kept-\w+-)?((report|trend)\.\w+|drift\.parquet|summary\.json|comparison\.txt)"
)
"""Every other file can show a person or a small group, and is for its owner alone."""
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
        _write_under_lease(folder / name, content)
        return hashlib.sha256(content).hexdigest()
    for parent in (folder / WORK, (folder / name).parent):
        parent.mkdir(0o700, exist_ok=True)
    with _draft(folder / WORK, content, not SHAREABLE.fullmatch(name)) as draft:
        draft.replace(folder / name)
    return hashlib.sha256(content).hexdigest()


def _write_under_lease(target: Path, content: bytes) -> None:
    """A run can be suspended just after a look at its lease, so it first tries only to create."""
    require_still_held()
    if not create(target, content):
        require_still_held()
        store, key = in_store(target)
        store.pipe_file(key, content)


@contextmanager
def _draft(folder: Path, content: bytes, is_private: bool) -> Iterator[Path]:
    draft = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        draft.touch(0o600 if is_private else 0o666)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def move_in(file: Path, target: Path) -> None:
    if is_remote(target):
        require_still_held()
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
    if kind_of(file):
        raise InputError(f"{file} exists already. Choose another name.")


def write_new(file: Path, content: bytes, is_private: bool = False) -> None:
    """For a file outside a run. It appears whole or not at all, and never replaces another."""
    require_new(file)
    make_folder(file.parent)
    if is_remote(file):
        if not create(file, content):
            require_new(file)
        return
    with _draft(file.parent, content, is_private) as draft:
        file.touch(exist_ok=False)
        draft.replace(file)


def make_room(folder: Path, name: str, content: bytes, ours: Collection[str]) -> str | None:
    """Sets aside a file of this name, such as a signed PDF, unless its hash shows that we wrote it.

    Returns its new name. The note in `work` lets an attempt after a crash know our files.
    """
    write_whole(folder, f"{WORK}/{hashlib.sha256(content).hexdigest()}.written", b"")
    if (digest := digest_of(folder / name)) is None:
        return None
    is_ours = digest in ours or kind_of(folder / WORK / f"{digest}.written")
    return None if is_ours else set_aside(folder, name)


def set_aside(folder: Path, name: str) -> str:
    kept = f"kept-{sha256_of(folder / name)[:12]}-{Path(name).name}"
    write_whole(folder, kept, (folder / name).read_bytes())
    (folder / name).unlink()
    return kept


def clear_work(folder: Path) -> None:
    ours = [folder / WORK / name for name in listing(folder / WORK) if WORK_FILES.fullmatch(name)]
    if is_remote(folder):
        if ours:
            require_still_held()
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
    return time.astimezone(UTC).strftime(DATED)


def time_of(folder: Path) -> datetime:
    return datetime.strptime(folder.name.partition("Z")[0] + "Z", DATED).replace(tzinfo=UTC)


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
    dated = fnmatch.filter(listing(folder.parent), "????-??-??T*Z*")
    earlier = (folder.parent / name for name in sorted(dated, reverse=True) if name < folder.name)
    return next((other for other in earlier if kind_of(other / MANIFEST)), None)


def require_folder(path: Path) -> None:
    """Whether it exists yet or not."""
    nearest = next(place for place in (path, *path.parents) if kind_of(place))
    if kind_of(nearest) == "file":
        raise InputError(f"{path} can't be a folder, because {nearest} is a file.")


def require_usable(folder: Path) -> None:
    """The folder must be new, empty or a run's. This only reads."""
    require_folder(folder)
    if kind_of(folder) and not _is_ours(folder):
        raise InputError(
            f"{folder} holds something other than a run. Choose a new or empty folder."
        )


def _is_ours(folder: Path) -> bool:
    for manifest in (folder / MANIFEST, folder / WORK / MANIFEST):
        if kind_of(manifest):
            return _is_our_manifest(manifest)
    names = listing(folder)
    drafts = listing(folder / WORK) if names.get(WORK) else ()
    only_drafts = all(re.fullmatch(r"[0-9a-f]{32}\.tmp", name) for name in drafts)
    return not names or (LOCK in names and names.keys() <= {LOCK, WORK} and only_drafts)


def _is_our_manifest(path: Path) -> bool:
    try:
        return "recourse-audit" in json.loads(path.read_bytes())["versions"]
    except (ValueError, LookupError, TypeError, IsADirectoryError):
        return False
