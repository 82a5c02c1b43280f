"""Lets one command at a time write to a run's folder."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from recourse_engine.errors import InputError, RunError
from recourse_engine.places import in_store, is_remote
from recourse_engine.population.sources import LOCK

SECONDS_BETWEEN_BEATS, SECONDS_OF_SILENCE = 1.0, 15.0
RELEASED = b"released"

_held: dict[str, Path] = {}
"""This process's leases, by their folders."""


def locked(folder: Path) -> AbstractContextManager[None]:
    return _leased(folder) if is_remote(folder) else _file_lock(folder)


def _busy(folder: Path) -> InputError:
    return InputError(f"Another run is writing to {folder}. Wait, or choose another folder.")


@contextmanager
def _file_lock(folder: Path) -> Iterator[None]:
    """The system drops the lock when its process ends, however it ends. The file stays."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise _busy(folder) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _leased(folder: Path) -> Iterator[None]:
    """A store has no locks, but only one writer can create an object. So leases are numbered.

    The holder keeps rewriting the last one. Once it is released, or has stayed the same for a
    while, whoever creates the next has the folder. No two clocks need agree.
    """
    last = _last_lease(folder)
    if last and not _has_ended(folder / LOCK / str(last)):
        raise _busy(folder)
    lease, stop = folder / LOCK / str(last + 1), threading.Event()
    store, name = in_store(lease)
    try:
        store.pipe_file(name, uuid.uuid4().bytes, mode="create")
    except OSError:  # stores differ in how they say that it exists
        if not lease.exists():
            raise
        raise _busy(folder) from None

    def beat() -> None:
        while not stop.wait(SECONDS_BETWEEN_BEATS):
            with suppress(Exception):  # the run's own requests will meet the same failure
                store.pipe_file(name, uuid.uuid4().bytes)
        with suppress(Exception):  # the lease then ends by itself
            store.pipe_file(name, RELEASED)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    _held[str(folder)] = lease
    try:
        yield
    finally:
        del _held[str(folder)]
        stop.set()
        heart.join(SECONDS_OF_SILENCE)


def _last_lease(folder: Path) -> int:
    store, name = in_store(folder / LOCK)
    numbers = (path.rpartition("/")[2] for path in store.find(name))
    return max((int(number) for number in numbers if number.isdigit()), default=0)


def _has_ended(lease: Path) -> bool:
    store, name = in_store(lease)
    first = now = store.cat_file(name)
    deadline = time.monotonic() + SECONDS_OF_SILENCE
    while now == first != RELEASED and time.monotonic() < deadline:
        time.sleep(SECONDS_BETWEEN_BEATS / 2)
        now = store.cat_file(name)
    return now in (first, RELEASED)


def require_still_held(folder: Path) -> None:
    """A process that was cut off from the store for long may have lost its lease to another."""
    if (lease := _held.get(str(folder))) and _last_lease(folder) != int(lease.name):
        raise RunError(f"Another run has taken over {folder}.")
