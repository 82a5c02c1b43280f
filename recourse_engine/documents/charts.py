"""Charts as narrow SVG panels, which a page sets side by side or one under another.

Shape or line style carries each distinction too, so none rests on colour.
"""

import hashlib
import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from recourse_engine.words import printable, short

WIDTH, LINE, TICKS = 3.4, 0.15, 0.24
"""In inches: a panel, a line of text, and the numbers along an axis."""
LINE_LETTERS, MOST_LETTERS = 48, 260
SHADE = "#e8ebee"
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"
LINE_COLOURS = ("#222222", BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00")  # Okabe and Ito's
LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (7, 3)))
LINES = LINE_COLOURS, LINE_STYLES
KEY: Any = {"frameon": False, "borderaxespad": 0, "borderpad": 0.2, "labelspacing": 0.25}
MARKS = {"plain": ("o", GREY), "better": ("s", BLUE), "worse": ("D", ORANGE)}
MARKS["present"] = "X", "#222222"
BEHIND_TEXT = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 0}
STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,  # a dollar sign in a label is a dollar sign
    "font.size": 8.5,
    "font.family": ["DejaVu Sans", "sans-serif"],
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#999999",
    "axes.axisbelow": True,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.formatter.useoffset": False,
    "grid.color": "#e3e3e3",
}
TICKS_OF: dict[str, Any] = {
    "points": lambda gap, _: _signed(100 * gap),
    "share": lambda share, _: f"{100 * share:.4g}%",
    **dict.fromkeys(
        ("number", "ratio"), lambda value, _: f"{round(value, 9):,.6g}".replace("-", "−")
    ),
}


class Point(NamedTuple):
    """NaN for what is not known."""

    value: float
    low: float
    high: float
    mark: str = "plain"


class Panel(NamedTuple):
    title: str
    rows: Sequence[tuple[str, Point]]
    unit: Literal["number", "share", "points", "ratio"] = "number"
    matters_from: float | None = None
    """For gaps. Smaller ones are shaded, and each is a mark where an amount would be a bar."""


class Shape(NamedTuple):
    title: str
    amounts: Sequence[float]
    effects: Sequence[float]
    groups: Sequence[tuple[str, float]]


class Spot(NamedTuple):
    label: str
    gap: float
    accuracy: float
    mark: str


class Curve(NamedTuple):
    label: str
    amounts: Sequence[float]
    shares: Sequence[float]


class Course(NamedTuple):
    title: str
    labels: Sequence[str]
    points: Mapping[int, Point]
    """By their places among the labels."""
    unit: Literal["number", "share", "points", "ratio"]
    events: Sequence[Sequence[int]]
    """Of two kinds. Each is marked just before its place."""


def course(panel: Course) -> str:
    """A figure over time, with its band."""
    places, count = list(panel.points), len(panel.labels)
    values, low, high = np.array([point[:3] for point in panel.points.values()]).T
    with _panel(panel.title, 1.2, panel, 0.6) as axes:
        axes.fill_between(places, low, high, color="#cfe3f2", linewidth=0)
        axes.vlines(places[:1], low[:1], high[:1], "#cfe3f2")  # one point alone has no band
        axes.plot(places, values, ".-" if count < 40 else "-", color=BLUE, linewidth=1.2)
        for at, point in ((at, x) for at, x in panel.points.items() if x.mark != "plain"):
            axes.plot(at, point.value, MARKS[point.mark][0], color=MARKS[point.mark][1])
        for events, dashes in zip(panel.events, ((4, 2), (1, 2)), strict=True):
            for at in events:
                axes.axvline(at - 0.5, color=GREY, dashes=dashes, linewidth=0.9)
        if panel.unit in ("points", "ratio"):
            axes.axhline(panel.unit == "ratio", color="#999999", linewidth=0.8)
        ticks = sorted(
            {0, count // 2, count - 1} if max(map(len, panel.labels)) < 12 else {0, count - 1}
        )
        axes.set_xticks(ticks, [printable(short(panel.labels[at], 24)) for at in ticks])
        for label, side in zip(
            axes.get_xticklabels()[:: max(len(ticks) - 1, 1)], ("left", "right"), strict=False
        ):
            label.set_horizontalalignment(side)  # type: ignore[arg-type]
        axes.set_xlim(-0.3, count - 0.7)
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(TICKS_OF[panel.unit])
        axes.grid(axis="y")
        return _svg(axes)


def intervals(panel: Panel) -> str:
    """A row for each label, with its value and interval below it."""
    labels = [_wrapped(label) for label, _ in panel.rows]
    places = np.cumsum([LINE * (_lines(label) + 1.15) for label in labels]).tolist()
    points = {at: _placed(point, panel) for at, (_, point) in zip(places, panel.rows, strict=True)}
    with _panel(panel.title, places[-1] + LINE, panel) as axes:
        for at, label in zip(places, labels, strict=True):
            place = axes.get_yaxis_transform()
            axes.text(0, at - 0.55 * LINE, label, transform=place, va="bottom", bbox=BEHIND_TEXT)
        _draw_values(axes, {at: x for at, x in points.items() if not math.isnan(x.value)}, panel)
        axes.set(ylim=(places[-1] + LINE, LINE / 3), yticks=[])
        axes.spines["left"].set_visible(False)
        _number_axis(axes, panel)
        return _svg(axes)


def _placed(point: Point, panel: Panel) -> Point:
    """Ratios lie on a logarithmic axis."""
    if panel.unit != "ratio":
        return point
    with np.errstate(divide="ignore"):
        value, low, high = np.log(point[:3]).tolist()
    return Point(value, low, high, point.mark)


def _draw_values(axes: Axes, points: dict[float, Point], panel: Panel) -> None:
    axes.axvline(0, color="#999999", linewidth=0.8)
    if (least := panel.matters_from) is None:
        axes.barh(list(points), [x.value for x in points.values()], 0.75 * LINE, color="#9cc7e4")
        _draw_intervals(axes, points, 0.0)
        return
    matters = math.log(least) if panel.unit == "ratio" else least
    axes.axvspan(-matters, matters, color=SHADE, linewidth=0)
    _draw_intervals(axes, points, 1.3 * matters)
    for at, point in points.items():
        shape, colour = MARKS[point.mark]
        axes.plot(point.value, at, shape, color=colour, markersize=5)


def _number_axis(axes: Axes, panel: Panel) -> None:
    locator = MaxNLocator(4, steps=[1, 2, 5, 10])
    if panel.unit == "ratio":
        low, high = (math.expm1(min(end, 20)) for end in axes.get_xlim())
        ticks = [x for x in locator.tick_values(low, high) if low <= x <= high]
        axes.set_xticks(list(map(math.log1p, ticks)), [f"{_signed(100 * x)}%" for x in ticks])
        return
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(TICKS_OF[panel.unit])


def _draw_intervals(axes: Axes, points: dict[float, Point], least_reach: float) -> None:
    """Sets the axis too. One tiny group must not set it, so an arrow marks where a line is cut."""
    values = [p.value for p in points.values() if p.value and math.isfinite(p.value)]
    reach = 2 * max([least_reach, *map(abs, values)]) or math.inf
    ends = [end for p in points.values() for end in p[:3] if math.isfinite(end)]
    low = max(min([-least_reach, *ends]), -reach)
    high = min(max([least_reach, *ends]), reach)
    room = 0.04 * (high - low or 1)
    left, right = low - room * (low < 0), high + room if high > low else 1
    for at, point in points.items():
        start = -math.inf if math.isnan(point.low) else point.low
        stop = math.inf if math.isnan(point.high) else point.high
        axes.hlines(
            at, min(max(start, left), right), max(min(stop, right), left), "#333333", lw=1.1
        )
        for is_cut, end, arrow in ((start < left, left, "<"), (stop > right, right, ">")):
            if is_cut and not (math.isnan(point.low) and math.isnan(point.high)):
                axes.plot(end, at, arrow, color="#333333", markersize=4.5, clip_on=False)
    axes.set_xlim(left, right)


def _signed(value: float) -> str:
    return f"{value:+,.4g}".replace("-", "−") if abs(value) > 1e-9 else "0"


def shape(line: Shape, effects: tuple[float, float]) -> str:
    """`effects` is the range of the panels that are shown together."""
    with _panel(line.title, 1.3, line, 0.5, [label for label, _ in line.groups]) as axes:
        axes.plot(line.amounts, line.effects, color="#7fb3d8", linewidth=2.5)
        for (label, amount), colour, style in zip(line.groups, *LINES, strict=False):
            axes.axvline(amount, color=colour, linestyle=style, lw=1, label=_wrapped(label, 6))
        axes.set(ylim=effects)
        axes.xaxis.set_major_locator(MaxNLocator(3))
        axes.xaxis.set_major_formatter(lambda amount, _: f"{amount:,.10g}")
        return _svg(axes)


def frontier(spots: Sequence[Spot]) -> str:
    """Those with a label are the ones that no other beats."""
    title = "Accuracy (AUC), by the largest gap in multiples of the size that matters"
    with _panel(title, 2.4, spots, 0.6) as axes:
        for spot in sorted(spots, key=lambda spot: bool(spot.label)):
            mark, colour = MARKS[spot.mark]
            axes.plot(spot.gap, spot.accuracy, mark, color=colour, alpha=1 if spot.label else 0.4)
            axes.annotate(spot.label, spot[1:3], (0, 5), textcoords="offset points", ha="center")
        axes.margins(0.12)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.grid()
        return _svg(axes)


def curves(
    title: str, lines: Sequence[Curve], end: float, now: float | None = None, is_share: bool = False
) -> str:
    """Shares, along an axis that runs to `end`. An upright line marks `now`."""
    with _panel(title, 1.7, lines, 0.55, [line.label for line in lines]) as axes:
        for line, colour, style in zip(lines, *LINES, strict=False):
            label = _wrapped(line.label, 6)
            axes.plot(line.amounts, line.shares, color=colour, linestyle=style, lw=1.5, label=label)
        if now is not None:
            axes.axvline(now, color="#999999", linewidth=1)
        if is_share:
            axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
        start = min(min(line.amounts) for line in lines)
        top = max(np.max(x.shares, where=np.less_equal(x.amounts, end), initial=0) for x in lines)
        axes.set(xlim=(start, end if end > start else start + 1), ylim=(0, 1.1 * top or 1))
        axes.xaxis.set_major_locator(MaxNLocator(5))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.grid()
        return _svg(axes)


def _wrapped(label: str, indent: int = 0) -> str:
    return textwrap.fill(printable(short(label, MOST_LETTERS)), LINE_LETTERS - indent)


def _lines(text: str) -> int:
    return text.count("\n") + 1


@contextmanager
def _panel(
    title: str, height: float, content: object, left: float = 0.2, keys: Sequence[str] = ()
) -> Iterator[Axes]:
    """Margins are by arithmetic: a layout engine would draw each chart twice."""
    salt = hashlib.sha256(repr(content).encode()).hexdigest()  # ids must differ within one page
    title = _wrapped(title, 6)
    above, below = LINE * (_lines(title) + 0.5), TICKS
    below += LINE * sum(_lines(_wrapped(key, 6)) + 0.1 for key in keys)
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE | {"svg.hashsalt": salt})
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the reader's fonts draw the text
        figure = Figure((WIDTH, total := above + height + below))
        figure.text(0.01, 1 - 0.02 / total, title, weight="bold", va="top")
        yield figure.add_axes(
            (left / WIDTH, below / total, (WIDTH - left - 0.25) / WIDTH, height / total)
        )


def _svg(axes: Axes) -> str:
    figure, buffer = axes.figure, io.StringIO()
    assert isinstance(figure, Figure)
    # Labels are given outright, or one that starts with an underscore would be left out.
    if keyed := [x for x in axes.lines if not re.fullmatch(r"_child\d+", str(x.get_label()))]:
        labels = [str(line.get_label()) for line in keyed]
        figure.legend(keyed, labels, loc="lower left", **KEY)
    metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(buffer, format="svg", metadata=metadata)
    return "<svg" + buffer.getvalue().partition("<svg")[2]
