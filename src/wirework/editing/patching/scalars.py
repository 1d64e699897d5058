"""Text, numbers and words as YAML."""

import json
import re
from typing import Any

import yaml

from wirework.core.reading.report import Report
from wirework.core.reading.scalars import plain_value

_UNWRITABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff\ud800-\udfff]")
_NOT_PLAIN = re.compile(r"""^[\s?:,\[\]{}#&*!|>'"%@`\u2018-\u201f]|^-(?: |$)|^---|^\.\.\.|: | #|[ :]$""")
_NOT_PLAIN_IN_BRACKETS = re.compile(r"[,\[\]{}?]")
_JOINERS = str.maketrans("", "", "\u200c\u200d")
_resolve: Any = yaml.resolver.Resolver().resolve


def scalar_text(value: Any, style: str = "", in_brackets: bool = False) -> str:
    """On one line. `style` is the quote to keep, if it can be."""
    if isinstance(value, str):
        if style not in ("'", '"') and _can_be_plain(value, in_brackets):
            return value
        prefers_single = style == "'" or (style != '"' and '"' in value and "'" not in value)
        if prefers_single and _is_visible(value):
            return "'" + value.replace("'", "''") + "'"
    return _UNWRITABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _is_visible(text: str) -> bool:
    return text.translate(_JOINERS).isprintable()


def _can_be_plain(text: str, in_brackets: bool) -> bool:
    if not _is_visible(text) or _NOT_PLAIN.search(text) or (in_brackets and _NOT_PLAIN_IN_BRACKETS.search(text)):
        return False
    report = Report(None)
    if not isinstance(plain_value(text, report, 0), str) or report.problems:
        return False
    # Other tools read YAML 1.1, in which `no` and `12:30` are not text.
    return bool(_resolve(yaml.ScalarNode, text, (True, False)).endswith(":str"))


def can_be_literal(value: Any) -> bool:
    if not isinstance(value, str) or _UNWRITABLE.search(value):
        return False
    return bool(value.rstrip("\n").rpartition("\n")[2].strip())


def literal_block(text: str, column: int, step: int) -> str:
    """`column` is that of the key or dash."""
    step = min(step, 9)
    indentation = str(step) if text.lstrip("\n")[0] in " \t" else ""
    ending = "+" if text.endswith("\n\n") else "" if text.endswith("\n") else "-"
    lines = [line and " " * (column + step) + line for line in text.removesuffix("\n").split("\n")]
    return "\n".join([f"|{indentation}{ending}", *lines])
