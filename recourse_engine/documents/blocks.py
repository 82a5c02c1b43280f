"""The blocks that every document is made of. They hold plain text, which each format escapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2
    starts_page: bool = False
    short: str = ""
    """For the contents bar."""
    anchor: str = ""
    lists_parts: bool = False
    """Whether the headings of the next level are listed under it."""
    kind: str = "heading"


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Literal["plain", "note", "warning"] = "plain"
    link: str = ""
    """The anchor of the heading that says more."""
    kind: str = "paragraph"


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]
    links: Sequence[str] = ()
    """One for each line. Such lines are numbered."""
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
    panels: Sequence[str]
    """As SVG."""
    kind: str = "chart"


@dataclass(frozen=True)
class Pairs:
    """Labels with their values: in a line of small print, or as large figures."""

    pairs: Sequence[tuple[str, str]]
    kind: Literal["facts", "figures"]


@dataclass(frozen=True)
class Beside:
    """Sentences, with one chart at their side, or two below."""

    lines: Sequence[str]
    charts: Sequence[Chart]
    kind: str = "beside"


@dataclass(frozen=True)
class SignOff:
    kind: str = "sign-off"


Block = Heading | Paragraph | Bullets | Table | Chart | Pairs | Beside | SignOff
