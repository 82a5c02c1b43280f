"""The blocks that every document is made of. They hold plain text, which each format escapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    kind: str = "heading"


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal["plain", "note", "warning"] = "plain"
    kind: str = "paragraph"


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]
    kind: str = "bullets"


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """A line break in a cell sets off a detail, such as an interval."""
    text_columns: int = 1
    """The columns after these hold numbers."""
    folded: bool = False
    """A page shows it on a click."""
    kind: str = "table"


@dataclass(frozen=True)
class Chart:
    title: str
    reading: str
    svg: str
    kind: str = "chart"


Block = Heading | Paragraph | Bullets | Table | Chart
