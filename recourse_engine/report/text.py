"""Blocks as plain text, for a terminal."""

from collections.abc import Iterable

from recourse_engine.report.document import Block, Bullets, Heading, Paragraph, Table
from recourse_engine.report.words import printable


def as_text(blocks: Iterable[Block]) -> str:
    return printable("\n\n".join(filter(None, map(_text, blocks))))


def _text(block: Block) -> str:
    match block:
        case Heading():
            return f"{block.text}\n{'-' * len(block.text)}"
        case Paragraph():
            return f"Warning: {block.text}" if block.tone == "warning" else block.text
        case Bullets():
            return "\n".join(f"  - {line}" for line in block.lines)
        case Table():
            return _table(block)
    return ""


def _table(table: Table) -> str:
    rows = [[_one_line(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.ljust(width) if at < table.text_columns else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        for row in rows
    ]
    return "\n".join([table.caption, *(f"  {line.rstrip()}" for line in lines)]).strip("\n")


def _one_line(cell: str) -> str:
    first, *details = cell.split("\n")
    return f"{first} ({'; '.join(details)})" if details else first
