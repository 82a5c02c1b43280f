"""Says that the solver is being compiled, wherever that happens, since it takes so long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event

COMPILING = "Compiling the solver. This happens once for an installation, in under a minute."
Tell = Callable[[str], None]


class _Announcer(event.Listener):
    has_told = False
    """Of the whole process."""

    def __init__(self, tell: Tell) -> None:
        self.tell = tell

    def on_start(self, event: Any) -> None:
        if not _Announcer.has_told:
            _Announcer.has_told = True
            self.tell(COMPILING)

    def on_end(self, event: Any) -> None:
        pass


@contextmanager
def announcing_compilation(tell: Tell | None = None) -> Iterator[None]:
    announcer = _Announcer(tell or (lambda text: print(text, file=sys.stderr, flush=True)))
    with event.install_listener("numba:compile", announcer):
        yield
