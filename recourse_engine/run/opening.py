"""Checks a request, and claims the folder of its run, keeping what an earlier attempt did."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from recourse_engine.errors import InputError, RunError, is_from_store, listed, safe_message
from recourse_engine.places import as_path, kind_of, listing, make_folder
from recourse_engine.population.files.sources import Source, sha256_of
from recourse_engine.run.job import Job
from recourse_engine.run.prepare.preparing import prepare
from recourse_engine.run.request import Request
from recourse_engine.run.workers import WorkerPool
from recourse_engine.store import trust
from recourse_engine.store.folder import (
    MANIFEST,
    WORK,
    clear_work,
    move_in,
    new_dated_folder,
    require_folder,
    require_usable,
    write_whole,
)
from recourse_engine.store.lock import locked
from recourse_engine.store.manifest import Manifest
from recourse_engine.store.stored_run import StoredRun

REPORTS = Path("reports")
Place = str | PathLike[str] | None


@contextmanager
def open_job(request: Request, out: Place, reuse: Place = None) -> Iterator[Job]:
    """Raises InputError for faulty input or a folder that can't be used, and has then written
    nothing there."""
    out = as_path(out) if out else None
    require_usable(out) if out else require_folder(REPORTS)
    with ExitStack() as stack:
        with TemporaryDirectory() as scratch:
            with WorkerPool(request.workers) as pool:
                manifest, copies, libraries, people = prepare(request, Path(scratch), pool.each)
            if reused := reuse and StoredRun.finished(as_path(reuse).absolute()):
                manifest = _reusing(reused, manifest)
            folder = (out or new_dated_folder(REPORTS)).absolute()
            run = _earlier_run(folder, manifest)
            lease = 0
            if run is None or not run.manifest.finished:
                make_folder(folder)
                lease = stack.enter_context(locked(folder))
                run = _start(folder, manifest, copies)
            elif listing(folder / WORK):  # it was killed just after it wrote its manifest
                with locked(folder):
                    clear_work(folder)
        with _saying_how_to_resume(run):
            yield Job(run, request.workers, libraries, people, lease, reused or None)


def _reusing(earlier: StoredRun, manifest: Manifest) -> Manifest:
    before, search = earlier.manifest, manifest.settings.search
    if before.settings.search.node_limit >= search.node_limit:
        raise InputError(
            f"{earlier.folder} had a limit of {before.settings.search.node_limit:,} nodes. "
            "To settle more of its rows, raise search.node_limit above that."
        )
    alike = {"settings": before.settings.model_copy(update={"search": search}), "reused": None}
    if changed := manifest.changed_since(before.model_copy(update=alike), solved_only=True):
        raise InputError(f"{earlier.folder} can't be reused: {', '.join(changed)} changed.")
    if altered := earlier.altered_with_manifest(before.outputs):
        raise InputError(f"{earlier.folder} can't be reused: {listed(altered)} changed since.")
    kept = {
        key: getattr(before, key) for key in ("partition_rows", "what_if_sample", "barrier_sample")
    }
    return manifest.model_copy(update=kept | {"reused": earlier.hash})


def _earlier_run(folder: Path, manifest: Manifest) -> StoredRun | None:
    require_usable(folder)
    if kind_of(folder / MANIFEST):
        return _same_run(StoredRun.finished(folder), manifest)
    if kind_of(folder / WORK / MANIFEST):
        return _same_run(StoredRun.unfinished(folder), manifest)
    return None


def _start(folder: Path, manifest: Manifest, copies: dict[str, bytes]) -> StoredRun:
    """Looks again, under the lock. The manifest goes first: it marks the folder as ours."""
    if earlier := _earlier_run(folder, manifest):
        if earlier.manifest.finished:
            return earlier
        kept = {key: getattr(earlier.manifest, key) for key in ("started", "partition_rows")}
        manifest = manifest.model_copy(update=kept)
    staged = {Path(s.staged or s.path) for s in manifest.inputs.data if s.staged or s.is_passed}
    data = [_in_work(source, folder) for source in manifest.inputs.data]
    inputs = manifest.inputs.model_copy(update={"data": data})
    manifest = manifest.model_copy(update={"inputs": inputs})
    write_whole(folder, f"{WORK}/{MANIFEST}", manifest.dump())
    for name, content in copies.items():
        write_whole(folder, name, content)
    for path in staged:
        move_in(path, folder / WORK / path.name)
    return StoredRun(folder, manifest, trust.remember)


def _in_work(source: Source, folder: Path) -> Source:
    """Where the workers will find what was staged."""
    if source.is_passed:
        return replace(source, path=str(folder / WORK / Path(source.path).name))
    return replace(source, staged=source.staged and str(folder / WORK / Path(source.staged).name))


@contextmanager
def _saying_how_to_resume(run: StoredRun) -> Iterator[None]:
    how = f"Finished partitions are kept. To resume, repeat the command with --out {run.folder}"
    try:
        yield
    except KeyboardInterrupt as stop:
        stop.add_note(how)
        raise
    except Exception as error:
        if not isinstance(error, RunError | OSError) and not is_from_store(error):
            raise
        if _has_other_data(run):
            how = "This run can't be resumed. Once the data is at rest, run it into another folder."
        raise RunError(f"{safe_message(error, 'The run')} {how}") from None


def _has_other_data(run: StoredRun) -> bool:
    """A file that was only touched, or that can't be reached just now, may yet be the same."""
    with suppress(Exception):
        read = (x for x in run.manifest.inputs.data if not x.is_passed and not x.is_unchanged())
        return any(sha256_of(as_path(source.path)) != source.sha256 for source in read)
    return False


def _same_run(earlier: StoredRun, manifest: Manifest) -> StoredRun:
    if changed := manifest.changed_since(earlier.manifest, not earlier.manifest.finished):
        raise InputError(
            f"{earlier.folder} holds a run of other inputs: {', '.join(changed)} changed. "
            "Choose another folder."
        )
    if earlier.manifest.finished and (altered := earlier.altered(earlier.manifest.outputs)):
        raise InputError(
            f"{earlier.folder} holds this run, but {altered[0]} was changed or removed. "
            "Choose another folder, or check this one with `recourse-audit verify`."
        )
    return earlier
