"""Numbers and names as a reader sees them."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

ABSENT = "–"
LONGEST_NAME = 120
Format = Callable[[Any], str]


def number(value: float | None) -> str:
    """To three significant digits, or whole."""
    if value is None or math.isnan(value):
        return ABSENT
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    if abs(value) >= 99.95:
        return f"{value:,.0f}".replace("-", "−")
    digits = 2 - math.floor(math.log10(abs(value))) if abs(value) >= 1e-9 else 0
    return f"{round(value, digits) + 0.0:.{digits}f}".replace("-", "−")


def cost(value: float | None) -> str:
    return "beyond reach" if value == math.inf else number(value)


def exact(value: float) -> str:
    """Every digit: a plan's value may stop working if it is rounded."""
    whole, point, decimals = np.format_float_positional(value + 0.0, trim="-").partition(".")
    grouped = f"{abs(int(whole)):,}" if math.isfinite(value) else "∞"
    return ("−" if value < 0 else "") + grouped + point + decimals


def signed(value: float | None) -> str:
    return ("+" if value is not None and value >= 1e-9 else "") + number(value)


def count(value: float | None) -> str:
    return ABSENT if value is None or math.isnan(value) else f"{round(value):,}"


def percent(share: float) -> str:
    """Shows 0% and 100% only for nobody and everybody."""
    if math.isnan(share):
        return ABSENT
    if 1e-12 < share < 0.0005 or 0.9995 <= share < 1 - 1e-12:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{100 * share:.1f}%"


def points(difference: float) -> str:
    return ABSENT if math.isnan(difference) else f"{100 * difference:+.1f}".replace("-", "−")


def span(low: float, high: float, show: Format) -> str:
    return show(low) if low == math.inf else f"{show(low)} to {show(high)}"


def estimate(figure: tuple[float, float, float], show: Format) -> str:
    """A table cell: a value above its interval."""
    value, low, high = figure
    return ABSENT if math.isnan(value) else f"{show(value)}\n{span(low, high, show)}"


def counted(how_many: int, one: str, many: str = "") -> str:
    return f"{how_many:,} {one if how_many == 1 else many or one + 's'}"


def duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3_600), ("minute", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("second", 1))
    return counted(max(round(seconds / size), 1), unit)


def joined(items: Iterable[str], last: str = "and") -> str:
    *first, final = list(items) or [""]
    return f"{', '.join(first)} {last} {final}" if first else final


def in_formula(name: str) -> str:
    """A column's name as a formula must write it."""
    from sqlglot import Tokenizer  # slow to import

    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name) and name.upper() not in Tokenizer.KEYWORDS
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def short(name: str, most: int = LONGEST_NAME) -> str:
    """Keeps both ends, since long names often differ only at one."""
    name = " ".join(name.split())
    return name if len(name) <= most else f"{name[: most - 12]}…{name[-11:]}"


def printable(text: str) -> str:
    """Control characters would break an SVG, drive a terminal, or reverse the words after them."""
    return "".join(c if c.isprintable() or c in "\n\xa0" else "\ufffd" for c in text)
