"""Charts as SVG. Shape or line style carries each distinction too, so none rests on colour."""

import hashlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from recourse_engine.report.words import printable

WIDTH_INCHES, ROW_INCHES, LABEL_LENGTH = 6.8, 0.25, 34
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"
LINE_COLOURS = ("#222222", BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00")  # Okabe and Ito's
LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 3)))
MARKS = {"plain": ("o", BLUE), "reference": ("s", GREY), "flagged": ("D", ORANGE)}
STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "font.size": 9,
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.axisbelow": True,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "axes.formatter.useoffset": False,
    "grid.color": "#e3e3e3",
}


class Point(NamedTuple):
    value: float | None
    low: float | None
    high: float | None
    mark: str = "plain"


class Panel(NamedTuple):
    title: str
    points: Sequence[Point | None]
    is_share: bool = False
    blank: str = ""  # written where a point is None


class Curve(NamedTuple):
    label: str
    budgets: Sequence[float]
    shares: Sequence[float]
    lows: Sequence[float]
    highs: Sequence[float]


def intervals(labels: Sequence[str], panels: Sequence[Panel], bars: bool = False) -> str:
    """A row for each label, with a dot or a bar and its interval in each panel."""
    height = 0.62 + ROW_INCHES * max(len(labels), 2)
    with _figure(height, (labels, panels)) as figure:
        (row,) = figure.subplots(1, len(panels), squeeze=False)
        shown = [_short(label) for label in labels]
        for axes, panel in zip(row, panels, strict=True):
            _draw_panel(axes, panel, bars)
            axes.set_ylim(len(labels) - 0.4, -0.6)
            axes.set_yticks(*((range(len(labels)), shown) if axes is row[0] else ([],)))
        # Margins by arithmetic: a layout engine would draw each chart twice.
        left = (0.25 + 0.077 * max(map(len, shown))) / WIDTH_INCHES
        figure.subplots_adjust(left, 0.3 / height, 0.965, 1 - 0.3 / height, wspace=0.2)
        return _svg(figure)


def _draw_panel(axes: Axes, panel: Panel, bars: bool) -> None:
    drawn = {at: p for at, p in enumerate(panel.points) if p and p.value is not None}
    values = [p.value or 0.0 for p in drawn.values()]
    ends = [end for p in drawn.values() for end in p[:3] if end is not None and math.isfinite(end)]
    reach = 2 * max(map(abs, values), default=0) or math.inf  # one tiny group must not set the axis
    low, high = max(min([0.0, *ends]), -reach), min(max([0.0, *ends]), reach)
    room = 0.04 * (high - low or 1)
    lows = [low - room if p.low is None else max(p.low, low - room) for p in drawn.values()]
    highs = [high + room if p.high is None else min(p.high, high + room) for p in drawn.values()]
    if bars:
        axes.barh(list(drawn), values, 0.62, color="#9cc7e4")
        axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(list(drawn), lows, highs, color="#333333", linewidth=1.1)
    for mark, (shape, colour) in MARKS.items() if not bars else ():
        marked = {at: p.value or 0.0 for at, p in drawn.items() if p.mark == mark}
        axes.plot(
            list(marked.values()), list(marked), shape, color=colour, markersize=5.5, clip_on=False
        )
    for at in (at for at, point in enumerate(panel.points) if point is None and panel.blank):
        place = axes.get_yaxis_transform()
        axes.text(0.02, at, panel.blank, transform=place, va="center", color=GREY, style="italic")
    axes.set_xlim(low - room * (low < 0), high + room if high > low else 1)
    axes.set_title(panel.title, loc="left", y=1)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]))
    if panel.is_share:
        axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.4g}%")


def curves(lines: Sequence[Curve], largest_budget: float) -> str:
    with _figure(3.1, lines) as figure:
        axes, handles = figure.subplots(), []
        for line, colour, style in zip(lines, LINE_COLOURS, LINE_STYLES, strict=False):
            axes.fill_between(line.budgets, line.lows, line.highs, color=colour, alpha=0.1, lw=0)
            handles += axes.plot(line.budgets, line.shares, color=colour, linestyle=style, lw=1.6)
        axes.set(xlim=(0, largest_budget or 1), ylim=(0, 1.02), xlabel="Budget (cost of the plan)")
        axes.set_ylabel("Refused people who can win approval")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid()
        labels = [_short(line.label, 22) for line in lines]
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)
        figure.subplots_adjust(0.11, 0.15, 0.68, 0.97)
        return _svg(figure)


def _short(label: str, most: int = LABEL_LENGTH) -> str:
    label = printable(" ".join(label.split()))
    return label if len(label) <= most else f"{label[: most - 12]}…{label[-11:]}"


@contextmanager
def _figure(height: float, content: object) -> Iterator[Figure]:
    salt = hashlib.sha256(repr(content).encode()).hexdigest()  # ids must differ within one page
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE | {"svg.hashsalt": salt})
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text
        yield Figure((WIDTH_INCHES, height))


def _svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(
        buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    return "<svg" + buffer.getvalue().partition("<svg")[2]
