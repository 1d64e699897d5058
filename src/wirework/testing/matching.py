"""Compares what happened with what was expected, and shows the difference."""

import difflib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from wirework.core.schemas import schema_fault, violation
from wirework.core.values import parse_json, text_of
from wirework.testing.reading import TEXT_CHECKS
from wirework.testing.shapes import TextCheck

_MOST_LINES = 60
_MOST_CHARACTERS = 2000


def text_faults(check: TextCheck, text: str) -> Iterator[tuple[str, str]]:
    """Each check that fails, with how."""
    if check.equals is not None and text.strip() != check.equals.strip():
        yield "equals", "is not the expected one"
    for piece in check.contains:
        if piece not in text:
            yield "contains", f"does not contain {as_json(piece)}"
    if check.matches is not None and not re.search(check.matches, text):
        yield "matches", f"does not match the pattern {check.matches}"
    if check.schema is not None:
        try:
            reason = violation(parse_json(text), check.schema)
        except ValueError:
            yield "schema", "is not JSON, so it cannot fit the schema"
        else:
            if reason:
                yield "schema", f"does not fit the schema: {reason}"


def fits(expected: Any, actual: Any) -> bool:
    """A mapping checks only the keys that it names. If the value lacks them, it may be a check of the value's text."""
    if isinstance(expected, dict):
        if isinstance(actual, dict) and expected.keys() <= actual.keys():
            return all(fits(expected[key], actual[key]) for key in expected)
        check = _text_check(expected)
        return check is not None and not any(text_faults(check, text_of(actual)))
    if isinstance(expected, list):
        return isinstance(actual, list) and len(expected) == len(actual) and all(map(fits, expected, actual))
    return bool(expected == actual) and isinstance(expected, bool) == isinstance(actual, bool)


def _text_check(written: dict[str, Any]) -> TextCheck | None:
    if not written or not written.keys() <= set(TEXT_CHECKS) or None in written.values():
        return None
    equals, pattern = (text_of(written[key]) if key in written else None for key in ("equals", "matches"))
    try:
        re.compile(pattern or "")
    except (re.error, OverflowError):
        return None
    if "schema" in written and schema_fault(written["schema"]):
        return None
    pieces = written.get("contains", [])
    contains = tuple(map(text_of, pieces if isinstance(pieces, list) else [pieces]))
    return TextCheck(equals, contains, pattern, written.get("schema"))


def unpaired(
    expected: Sequence[Any], actual: Sequence[Any], is_pair: Callable[[Any, Any], bool]
) -> tuple[list[int], list[int]]:
    """The positions left over on each side, in any order. A loose expectation gives way to a strict one."""
    partners = [[at for at, item in enumerate(actual) if is_pair(wanted, item)] for wanted in expected]
    taken: dict[int, int] = {}

    def place(position: int, tried: set[int]) -> bool:
        for at in sorted(partners[position], key=taken.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in taken or place(taken[at], tried):
                    taken[at] = position
                    return True
        return False

    missing = [position for position in range(len(expected)) if not place(position, set())]
    return missing, [at for at in range(len(actual)) if at not in taken]


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def diff(expected: str, actual: str) -> str:
    lines = difflib.unified_diff(expected.split("\n"), actual.split("\n"), "expected", "actual", lineterm="")
    return "\n".join(lines)


def shortened(text: str) -> str:
    lines = [line[:_MOST_CHARACTERS] + "…" * (len(line) > _MOST_CHARACTERS) for line in text.split("\n")]
    more = [f"… and {len(lines) - _MOST_LINES:,} more lines"] if len(lines) > _MOST_LINES else []
    return "\n".join([*lines[:_MOST_LINES], *more])
