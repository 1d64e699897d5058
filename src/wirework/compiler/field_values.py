"""Holds a value to its field's declaration, whether it was typed, computed or wired."""

import math
import re
from typing import Any

from wirework.core import schemas, types
from wirework.core.errors import NodeError
from wirework.core.problems import suggest
from wirework.core.rendered import Piece, RenderedText
from wirework.core.values import is_true, preview
from wirework.sdk.ports import FieldDefinition

_NUMBER = re.compile(r"[-+]?([0-9]{1,30}(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def accept(field: FieldDefinition, value: Any, given: str = types.ANY) -> Any:
    """The value as the node gets it. The error's message goes on from the field's name."""
    if field.syntax == "condition":
        return is_true(value)
    if value is None and not field.required and not {"string", types.ANY}.intersection(field.takes):
        return field.default
    if value == [] and given != "messages" and set(field.takes) == {"string", "messages"}:
        value = "[]"  # Any other list that holds no messages arrives as its text too.
    value = types.adapt(value, given, field.takes, coerce=True)
    if field.options is not None and value not in field.options:
        value = _option_like(value, field)
    _check_range(field, value)
    if field.schema is not None and (reason := schemas.violation(value, field.schema)):
        raise NodeError("type-mismatch", f"does not fit its schema {reason}.")
    if field.syntax == "pieces" and type(value) is str:
        return RenderedText([Piece(value, "data")])
    return value


def accept_literal(field: FieldDefinition, value: Any, spelling: str | None) -> Any:
    """Like `accept`, for what the author typed: quotes around a number do no harm, nor does their lack around text."""
    if isinstance(value, str) and not any(types.holds(value, kind) for kind in field.takes):
        value = _unquoted(value, field.takes)
    elif spelling is not None and "string" in field.takes and not any(types.holds(value, k) for k in field.takes):
        value = spelling
    value = accept(field, value)
    return RenderedText([Piece(str(value), "author")]) if isinstance(value, RenderedText) else value


def _unquoted(text: str, takes: tuple[str, ...]) -> Any:
    bare = text.strip().lower()
    if "boolean" in takes and bare in _BOOLEANS:
        return _BOOLEANS[bare]
    if {"int", "float"}.intersection(takes):
        if _NUMBER.fullmatch(bare) and math.isfinite(float(bare)):
            return int(bare) if bare.lstrip("+-").isdigit() else float(bare)
        raise NodeError("type-mismatch", f"takes a number, written like 12 or 0.5, but it is {preview(text)}.")
    if "messages" not in takes:
        raise NodeError("type-mismatch", f"takes {' or '.join(takes)}, but it is text ({preview(text)}).")
    return text


def _option_like(value: Any, field: FieldDefinition) -> Any:
    options = {str(option).casefold(): option for option in field.options or ()}
    if isinstance(value, str) and value.strip().casefold() in options:
        return options[value.strip().casefold()]
    choices = ", ".join(map(str, options.values()))
    nearest = suggest(str(value), map(str, options.values()))
    raise NodeError("bad-value", f"takes one of {choices}, but it is {preview(value)}.{nearest}")


def _check_range(field: FieldDefinition, value: Any) -> None:
    if not isinstance(value, int | float):
        return
    if field.minimum is not None and value < field.minimum:
        raise NodeError("bad-value", f"must be at least {field.minimum:g}, but it is {preview(value)}.")
    if field.maximum is not None and value > field.maximum:
        raise NodeError("bad-value", f"must be at most {field.maximum:g}, but it is {preview(value)}.")
