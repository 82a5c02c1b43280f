"""Parses a formula with sqlglot, and tells which columns and levels it names."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlglot
from sqlglot import exp

from recourse_engine import limits
from recourse_engine.errors import InputError

Node = exp.Expr
COMPARISONS = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)


@dataclass(frozen=True)
class Formula:
    where: str
    """Its key in the audit file."""
    text: str

    @cached_property
    def tree(self) -> Node:
        limits.require_at_most(len(self.text), limits.FORMULA_LENGTH, f"characters in {self.where}")
        try:
            tokens = sqlglot.tokenize(self.text)
            if any(token.token_type == sqlglot.TokenType.SEMICOLON for token in tokens):
                raise self.fault("it must be one expression, with no semicolon")
            return sqlglot.parse_one(self.text, into=exp.Condition)
        except sqlglot.ParseError as error:
            first: Any = error.errors[0] if error.errors else {"highlight": "", "col": 1, "line": 1}
            place = _place(first["line"], first["col"] - len(first["highlight"]) + 1)
            raise self.fault(f"it can't be read at {first['highlight']!r}{place}") from None
        except sqlglot.TokenError:
            raise self.fault("a quote is not closed") from None
        except RecursionError:
            raise self.fault("it is nested too deeply") from None

    def fault(self, what: str, node: Node | None = None) -> InputError:
        """Names the formula, and the place of the node in it."""
        marks = [part.meta for part in node.walk() if "start" in part.meta] if node else []
        place = _place(1, min(mark["start"] for mark in marks) + 1) if marks else ""
        shown = self.text if len(self.text) <= 300 else f"{self.text[:300]}…"
        fault, _, advice = what.partition(". ")
        return InputError(f"{self.where}: in {shown!r}, {fault}{place}. {advice}".strip())

    def unknown_column(self, name: str, hint: str) -> InputError:
        column = next(column for column in self.tree.find_all(exp.Column) if column.name == name)
        quotes = " A level needs 'single quotes'." * bool(column.this.args.get("quoted"))
        return self.fault(f"there is no column {name!r}. {hint}{quotes}", column)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.tree.find_all(exp.Column)))

    def levels(self) -> Iterator[tuple[str, str]]:
        """Each column that is compared with text, and that text."""
        for node in self.tree.find_all(*COMPARISONS, exp.In, exp.Case, exp.Nullif):
            sides = [node.this, node.args.get("expression"), *node.expressions]
            if isinstance(node, exp.Case):
                sides = (
                    [node.this, *(branch.this for branch in node.args["ifs"])] if node.this else []
                )
            results = [result for side in sides if side for result in outcomes(side)]
            for column in (result for result in results if isinstance(result, exp.Column)):
                yield from ((column.name, text.name) for text in results if text.is_string)

    @property
    def text_results(self) -> list[str]:
        return [result.name for result in outcomes(self.tree) if result.is_string]


def outcomes(node: Node) -> Iterator[Node]:
    """The parts of an expression of which one gives its value."""
    match node:
        case exp.Paren() | exp.Nullif():
            parts = [node.this]
        case exp.Case():
            parts = [
                *(branch.args["true"] for branch in node.args["ifs"]),
                node.args.get("default"),
            ]
        case exp.If():
            parts = [node.args["true"], node.args.get("false")]
        case exp.Coalesce():
            parts = [node.this, *node.expressions]
        case _:
            yield node
            return
    for part in filter(None, parts):
        yield from outcomes(part)


def _place(line: int, column: int) -> str:
    return f" (character {column})" if line == 1 else f" (line {line}, character {column})"
