"""Writes new values in the manner of the file that they go into."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from wirework.editing.patching.scalars import can_be_literal, literal_block, scalar_text
from wirework.editing.patching.spans import Entry, Span, column_of
from wirework.editing.patching.values import Inline, InlineList

WIDTH = 120


@dataclass(frozen=True)
class Writer:
    step: int = 2
    """From a key to the keys under it."""
    list_step: int = 2
    """From a key to the dashes under it."""
    dash_width: int = 2
    json_indent: str | None = None
    """None for YAML."""
    uses_blocks: bool = True

    def inline(self, value: Any, style: str = "", in_brackets: bool = False) -> str:
        if self.json_indent is not None:
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, dict):
            pairs = (f"{self.inline(key, '', True)}: {self.inline(item, '', True)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(value, list):
            return f"[{', '.join(self.inline(item, '', True) for item in value)}]"
        return scalar_text(value, style, in_brackets)

    def bracketed(self, value: Any, margin: str | None, style: str = "") -> str:
        """A value within brackets. `margin` is that of its line, if it may take several."""
        if not self.json_indent or margin is None or not is_spread(value):
            return self.inline(value, style, True)
        inner = margin + self.json_indent
        if isinstance(value, list):
            signs, parts = "[]", [self.bracketed(item, inner) for item in value]
        else:
            signs, parts = "{}", [f"{self.inline(key)}: {self.bracketed(item, inner)}" for key, item in value.items()]
        return f"{signs[0]}\n{inner}" + f",\n{inner}".join(parts) + f"\n{margin}{signs[1]}"

    def entry(self, key: str | None, value: Any, column: int) -> str:
        """A key or a dash with its value. The first line has no margin."""
        sign = "-" if key is None else f"{self.inline(key)}:"
        return sign + self.after_sign(value, column, key is None)

    def after_sign(self, value: Any, column: int, is_item: bool) -> str:
        if is_spread(value):
            opening, inner = self.opening(isinstance(value, list), column, is_item)
            pairs = value.items() if isinstance(value, dict) else [(None, item) for item in value]
            return opening + ("\n" + " " * inner).join(self.entry(key, item, inner) for key, item in pairs)
        gap = " " * (self.dash_width - 1 if is_item else 1)
        if self.uses_blocks and can_be_literal(value) and "\n" in value:
            return gap + literal_block(value, column, self.step)
        return gap + self.inline(value)

    def opening(self, is_list: bool, column: int, is_item: bool) -> tuple[str, int]:
        """What stands between a sign and the block collection under it, and that collection's column."""
        if is_item:
            return " " * (self.dash_width - 1), column + self.dash_width
        inner = column + (self.list_step if is_list else self.step)
        return "\n" + " " * inner, inner


def is_spread(value: Any) -> bool:
    return isinstance(value, dict | list) and bool(value) and not isinstance(value, Inline | InlineList)


def json_writer(text: str) -> Writer:
    found = re.search(r"\n([ \t]+)\S", text)
    return Writer(json_indent=found[1] if found else "")


def yaml_writer(text: str, top: Span) -> Writer:
    steps: dict[tuple[str, bool], int] = {}
    for entry in _nested_blocks(top):
        step = column_of(text, entry.value.inside) - column_of(text, entry.start)
        if entry.key or "\n" not in text[entry.start : entry.value.inside]:
            steps.setdefault((entry.value.kind, entry.key is None), step)
        if len(steps) >= 3:
            break
    list_step = steps.get(("list", False), 2)
    step = steps.get(("mapping", False), list_step or 2)
    return Writer(step, list_step, steps.get(("mapping", True), 2))


def _nested_blocks(span: Span) -> Iterator[Entry]:
    for entry in span.entries:
        if entry.value.is_block:
            yield entry
            yield from _nested_blocks(entry.value)
