"""Progress bars, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from recourse_engine.run.progress import Progress, Step


class _Bars(Progress):
    def __init__(self, display: bars.Progress) -> None:
        super().__init__()
        self._display = display
        self._tasks: dict[str, bars.TaskID] = {}

    def note(self, message: str) -> None:
        self._display.console.print(message, markup=False, highlight=False, soft_wrap=True)

    def step(self, step: Step) -> None:
        if step.name not in self._tasks:
            self._tasks[step.name] = self._display.add_task(step.name, total=step.total, left="")
        self._display.update(self._tasks[step.name], completed=step.done, left=step.time_left)
        if not self._display.console.is_terminal:  # the bars then show only at the end
            super().step(step)


@contextmanager
def progress_of(shows_bars: bool) -> Iterator[Progress]:
    if not shows_bars:
        yield Progress()
        return
    columns = bars.TextColumn("{task.description}"), bars.BarColumn(), bars.MofNCompleteColumn()
    times = bars.TimeElapsedColumn(), bars.TextColumn("{task.fields[left]}")
    console = Console(stderr=True)
    with bars.Progress(*columns, *times, console=console, refresh_per_second=4) as display:
        yield _Bars(display)
