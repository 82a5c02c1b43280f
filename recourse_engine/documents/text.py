"""Plain text: blocks for a terminal, and values for JSON."""

import io
import json
import math
from collections.abc import Iterable
from typing import Any

import rich.table
from rich.console import Console
from rich.text import Text

from recourse_engine.documents.blocks import Beside, Block, Bullets, Heading, Paragraph, Table
from recourse_engine.words import printable

NEVER_WRAPS = 10_000


def as_text(blocks: Iterable[Block]) -> str:
    return printable("\n\n".join(filter(None, map(_text, blocks))))


def _text(block: Block) -> str:
    match block:
        case Heading():
            return f"{block.text}\n{'-' * len(block.text)}"
        case Paragraph():
            return f"Warning: {block.text}" if block.tone == "warning" else block.text
        case Bullets() | Beside():
            return "\n".join(f"  - {line}" for line in block.lines)
        case Table():
            return _table(block)
    return ""


def _table(table: Table) -> str:
    """rich knows how wide each character is. As `Text`, a cell is never read as markup."""
    grid = rich.table.Table(box=None, padding=(0, 0, 0, 2))
    for at, title in enumerate(table.header):
        grid.add_column(_cell(title), justify="left" if at < table.text_columns else "right")
    for row in table.rows:
        grid.add_row(*map(_cell, row))
    console = Console(file=io.StringIO(), width=NEVER_WRAPS, color_system=None)
    lines = ("".join(part.text for part in line).rstrip() for line in console.render_lines(grid))
    return "\n".join([table.caption, *lines]).strip("\n")


def _cell(text: str) -> Text:
    first, *details = printable(text).split("\n")
    return Text(f"{first} ({'; '.join(details)})" if details else first)


def as_json_can_hold(value: Any) -> Any:
    """JSON has no infinity, and both Python and JavaScript read the text "Infinity" as one."""
    if isinstance(value, dict):
        return {key: as_json_can_hold(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json_can_hold, value))
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else json.dumps(value)
    return value
