"""Parses MySQL with sqlglot, and refuses every part of the tree that nobody reads."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

from sqlglot import TokenType, exp
from sqlglot.dialects.mysql import MySQL
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parsers.mysql import MySQLParser

from hanse.apps.sql.query import BadSyntax, Unsupported, check_text
from hanse.model.errors import HanseError, Problem, invalid

_DEEPEST = 30  # sqlglot needs some 25 frames of the stack for each

Node = exp.Expr

_OWN_SYNTAX = ("CAST", "CONVERT", "TRIM", "SUBSTRING", "SUBSTR", "EXTRACT", "GROUP_CONCAT")
_CLAUSES = {"rollup": "WITH ROLLUP", "locks": "FOR UPDATE", "recursive": "WITH RECURSIVE", "sample": "TABLESAMPLE"}


def _unchained(parse: Callable[..., Any]) -> Callable[..., Any]:
    """In `a BETWEEN b AND c IN (d)`, MySQL takes `c IN (d)` for the upper bound, and sqlglot does not."""

    def checked(parser: "_Parser", this: Node) -> Any:
        node = parse(parser, this)
        following = parser._next if parser._curr and parser._curr.token_type == TokenType.NOT else parser._curr
        if following and following.token_type in (TokenType.BETWEEN, TokenType.IN, TokenType.LIKE):
            raise Unsupported(f"a chain of comparisons after {shown(node)}", "add brackets")
        return node

    return checked


class _Parser(MySQLParser):
    """Calls stay as they were written. sqlglot would rewrite many, to suit other dialects."""

    FUNCTIONS = {}
    FUNCTION_PARSERS = {name: parse for name, parse in MySQLParser.FUNCTION_PARSERS.items() if name in _OWN_SYNTAX}
    # In MySQL, < binds no tighter than =.
    COMPARISON = {**MySQLParser.EQUALITY, **MySQLParser.COMPARISON}
    EQUALITY = {}
    RANGE_PARSERS = {
        **MySQLParser.RANGE_PARSERS,
        **{token: _unchained(MySQLParser.RANGE_PARSERS[token]) for token in (TokenType.BETWEEN, TokenType.LIKE)},
    }

    def _parse_expression(self) -> Node | None:
        first, node = self._curr, super()._parse_expression()
        if node and first and self._prev:
            node.meta["written"] = self.sql[first.start : self._prev.end + 1]
        return node


def parse(text: str) -> Node:
    text, dialect = check_text(text).removeprefix("\ufeff"), MySQL()
    try:
        text.encode()
        tokens = dialect.tokenize(text)
        if not (words := [token for token in tokens if token.token_type != TokenType.SEMICOLON]):
            raise invalid("the query is empty")
        if words[0].token_type not in (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN):
            raise Unsupported(f"a statement that begins with {words[0].text[:40].upper()}", "only SELECT is")
        if any(comment.startswith("!") for token in tokens for comment in token.comments):
            raise Unsupported("a comment that MySQL would run, /*! ... */,")
        brackets = ({TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(word.token_type, 0) for word in words)
        if max(accumulate(brackets)) > _DEEPEST:
            raise HanseError(Problem.TOO_LARGE, f"the query is nested too deeply: over {_DEEPEST} brackets")
        parsed = _Parser(dialect=dialect).parse(tokens, text)
    except ParseError as error:
        at = error.errors[0] if error.errors else {}
        place = f' in line {at["line"]}, near "{at["highlight"][:40]}"' if at.get("highlight") else ""
        raise BadSyntax(place) from None
    except (SqlglotError, UnicodeError):
        raise BadSyntax(": check that its quotes and comments are closed") from None
    statements = [statement for statement in parsed if statement and not isinstance(statement, exp.Semicolon)]
    if len(statements) != 1:
        raise Unsupported("more than one statement in a query")
    return statements[0]


def only(node: Node, *understood: str) -> None:
    for key, value in node.args.items():
        if value and key not in understood:
            raise Unsupported(_CLAUSES.get(key) or f"{key.strip('_').replace('_', ' ').upper()} in {shown(node)}")


def shown(node: Node) -> str:
    text = node.sql(dialect="mysql", comments=False, normalize_functions=False)
    return text if len(text) <= 80 else f"{text[:77]}..."


def column_name(node: Node) -> str:
    """Of a selected expression that has no alias, as MySQL gives it."""
    if isinstance(node, exp.Column) or node.is_string:
        return node.name
    return str(node.meta.get("written") or shown(node))[:256]


def bare(node: Node) -> Node:
    """Without the brackets around it."""
    while isinstance(node, exp.Paren):
        node = node.this
    return node
