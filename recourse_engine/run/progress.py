"""Hears how a run is going, and works out how long a step has left."""

import sys
import time
from typing import NamedTuple

from recourse_engine import words

SOLVING, SETTLING, ASKING, WRITING = STEPS = (
    "Solving",
    "Searching on for the hardest",
    "Asking what if",
    "Writing the report",
)
SECONDS_BETWEEN_NOTES = 60


class Step(NamedTuple):
    name: str
    done: int
    total: int
    seconds_left: float | None = None

    @property
    def time_left(self) -> str:
        is_known = self.seconds_left is not None and self.done < self.total
        return f"about {words.duration(self.seconds_left or 0)} left" * is_known


class Pace:
    """Of one step, from how fast it has gone since it began."""

    def __init__(self, name: str, done: int, total: int) -> None:
        self.first, self._began = Step(name, done, total), time.monotonic()

    def at(self, done: int) -> Step:
        seconds_each = (time.monotonic() - self._began) / (done - self.first.done)
        return self.first._replace(done=done, seconds_left=seconds_each * (self.first.total - done))


class Progress:
    """This one shows no bars. It writes a line for each minute of a long step."""

    def __init__(self) -> None:
        self._noted = time.monotonic()

    def note(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)

    def step(self, step: Step) -> None:
        if step.time_left and time.monotonic() - self._noted > SECONDS_BETWEEN_NOTES:
            self._noted = time.monotonic()
            self.note(f"{step.name}: {step.done:,} of {step.total:,}, {step.time_left}.")
