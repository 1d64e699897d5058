"""From source text to Jinja's syntax tree."""

import re
from collections.abc import Iterator
from contextlib import suppress

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.parser import Parser

from wirework.core.expressions.errors import ExpressionError
from wirework.core.expressions.text import has_syntax
from wirework.core.expressions.uses import NAMES

_MOST_TOKENS = 50_000
_DASHED_ID = re.compile(r"(?<![\w.])nodes\.(\w++(?:-\w++)++)")
_NAME_IN_BRACES = re.compile(rf"\{{\{{\s*+(?:{'|'.join(NAMES)})\b")
_MIXED = "A condition is one expression, with or without braces: write {{ input == 'x' }}, not {{input}} == 'x'."
_QUOTED = (
    "A condition is one expression, and braces inside its quotes are not filled in: write input == 'x', "
    "not '{{input}}' == 'x'. If the braces themselves are meant, put the whole condition in {{ }}."
)

# Jinja cannot switch comments off, so they open with a lone surrogate, which no file holds.
_environment = Environment(comment_start_string="\ud800{#", keep_trailing_newline=True)


def parse(source: str, condition: bool) -> nodes.Template | nodes.Expr:
    """The expression, if the text is one and nothing else. Otherwise the whole template."""
    # Jinja rewrites line ends, so a carriage return passes through it as another kind of white space.
    stand_in = next((space for space in "\x1c\x1d\x1e\x1f" if space not in source), "\r") if "\r" in source else "\r"
    source = source.replace("\r", stand_in)
    tree = _parse_condition(source) if condition else _parse_template(source)
    if stand_in != "\r":
        for data in tree.find_all(nodes.TemplateData):
            data.data = data.data.replace(stand_in, "\r")
        for constant in nodes.Output([tree]).find_all(nodes.Const):
            if isinstance(constant.value, str):
                constant.value = constant.value.replace(stand_in, "\r")
    return tree


def tokens_of(source: str, condition: bool) -> Iterator[tuple[str, str, int]]:
    """The kind, text and place of each token but white space, up to the first that cannot be read."""
    source, at = source.replace("\r", " "), 0
    state = "variable" if condition and not source.lstrip().startswith(("{{", "{%")) else None
    with suppress(TemplateSyntaxError):
        for _, kind, text in _environment.lexer.tokeniter(source, None, state=state):
            at = source.index(text, at)
            if kind != "whitespace":
                yield kind, text, at
            at += len(text)


def _parse_template(source: str) -> nodes.Template | nodes.Expr:
    try:
        _check_tokens(source, None)
        tree = _environment.parse(source)
    except TemplateSyntaxError as error:
        raise _unreadable(error, " For literal braces, use {% raw %}...{% endraw %}.") from None
    if len(tree.body) == 1 and isinstance(tree.body[0], nodes.Output):
        parts = [part for part in tree.body[0].nodes if not isinstance(part, nodes.TemplateData) or part.data.strip()]
        if len(parts) == 1 and not isinstance(parts[0], nodes.TemplateData):
            return parts[0]
    return tree


def _parse_condition(source: str) -> nodes.Expr:
    if not source.strip():
        raise ExpressionError("The condition is empty. Write an expression, such as input.total > 100.")
    if source.lstrip().startswith(("{{", "{%")):
        tree = _parse_template(source)
        if not isinstance(tree, nodes.Expr):
            raise ExpressionError(_MIXED)
        return tree
    try:
        _check_tokens(source, "variable")
        parser = Parser(_environment, source, state="variable")
        expression = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail(f"unexpected '{parser.stream.current.value}'")
    except TemplateSyntaxError as error:
        if has_syntax(source):
            raise ExpressionError(_MIXED, error.lineno) from None
        raise _unreadable(error, " A condition looks like input.total > 100 and input.kind == 'refund'.") from None
    # '{{ input }}' == 'x' parses, but compares the braces themselves and so is never true.
    if _NAME_IN_BRACES.search(source):
        raise ExpressionError(_QUOTED)
    return expression


def _check_tokens(source: str, state: str | None) -> None:
    code = []
    for count, (_, kind, text) in enumerate(_environment.lexer.tokeniter(source, None, state=state)):
        if count > _MOST_TOKENS:
            message = f"The text has more than {_MOST_TOKENS:,} words and signs in expressions. Split it over nodes."
            raise ExpressionError(message, code="limit-exceeded")
        code.append(" " + "\n" * text.count("\n") if kind in ("data", "string") else text)
    if dashed := _DASHED_ID.search("".join(code)):
        message = f"{dashed[0]} reads as a subtraction. Write nodes['{dashed[1]}']."
        raise ExpressionError(message, dashed.string.count("\n", 0, dashed.start()) + 1)


def _unreadable(error: TemplateSyntaxError, remedy: str) -> ExpressionError:
    cause = (error.message or "").replace("end of print statement", "}}").replace("end of statement block", "%}")
    return ExpressionError(f"The expression cannot be read: {cause.rstrip('.')}.{remedy}", error.lineno)
