"""What unquoted text means in YAML 1.2's core schema, of which JSON's words and numbers are a part."""

import math
import re
from typing import Any

from wirework.core.reading.report import Report, quoted

MAX_DIGITS = 3000
"""Python refuses to convert much longer numbers to or from text."""

_WORDS: dict[str, bool | None] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<whole>[-+]?[0-9]+)|(?P<based>0o[0-7]+|0x[0-9a-fA-F]+)"
    r"|(?P<real>[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?)"
    r"|[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)"
)


def plain_value(text: str, report: Report, line: int) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-." or not (number := _NUMBER.fullmatch(text)):
        return text
    if len(text) <= MAX_DIGITS:
        if number.lastgroup in ("whole", "based"):
            return int(text, 10 if number.lastgroup == "whole" else 0)
        if number.lastgroup == "real" and math.isfinite(value := float(text)):
            return value
    refuse_number(text, report, line)
    return text


def refuse_number(text: str, report: Report, line: int) -> None:
    message = f"{quoted(text)} is not a finite number that JSON can hold. Write one, or put it in quotes if it is text."
    report.add("bad-file", message, line)


def number_in(value: Any) -> int | float | None:
    """A finite number, given as one or in quotes."""
    if isinstance(value, str):
        value = plain_value(value.strip(), Report(None), 0)
    return value if type(value) in (int, float) and abs(value) < 1e300 else None
