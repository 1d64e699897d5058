"""Turns the text of one value into the text of another, and keeps all that the two share."""

import re
from typing import Any

from wirework.editing.patching.folding import refolded
from wirework.editing.patching.joining import block_gaps, entry_end, joined_block, joined_brackets
from wirework.editing.patching.pairing import Pair, pairs_of
from wirework.editing.patching.scalars import can_be_literal, literal_block
from wirework.editing.patching.spans import Entry, Span, column_of, line_end
from wirework.editing.patching.values import has_lines, same
from wirework.editing.patching.writing import WIDTH, Writer, is_spread

_COMMENT = re.compile(r"[ \t]+#.*")
_MARGIN = re.compile(r"^[ \t]*(?=\S)", re.MULTILINE)


class Splicer:
    """It goes through the text in order, so it knows an anchor's fate before it meets the aliases."""

    def __init__(self, text: str, writer: Writer) -> None:
        self._text = text
        self._writer = writer
        self._spoiled: set[Span] = set()

    def spliced(self, top: Span, old: Any, new: Any) -> str:
        end = entry_end(self._text, top.entries[-1]) if top.is_block else top.end
        return self._text[: top.inside] + self._collection(top, old, new) + self._text[end:]

    def _collection(self, span: Span, old: Any, new: Any) -> str:
        pairs = self._pairs(span, old, new)
        write = self._block_entry if span.is_block else self._bracketed_entry
        texts = {pair.origin: write(span, pair) for pair in sorted(_kept(pairs), key=lambda pair: pair.origin or 0)}
        pieces = [
            (one.origin, self._new_entry(span, one) if one.origin is None else texts[one.origin]) for one in pairs
        ]
        return (joined_block if span.is_block else joined_brackets)(self._text, span, pieces)

    def _pairs(self, span: Span, old: Any, new: Any) -> list[Pair]:
        pairs = pairs_of(span, old, new, self._spoiled)
        origins = [pair.origin for pair in pairs if pair.origin is not None]
        if not same(old, new):
            self._spoiled.add(span)
        staying = set(origins) if origins == sorted(origins) else set()
        for index, entry in enumerate(span.entries):
            if index not in staying:
                self._spoiled.update(entry.value.anchors, entry.key.anchors if entry.key else ())
        return pairs

    def _stays(self, span: Span, pair: Pair) -> bool:
        # What follows such a block, or the end of the file, can change its text.
        if not self._writer.uses_blocks and pair.new is not None and _has_open_block(self._text, span):
            return False
        return same(pair.old, pair.new) and self._spoiled.isdisjoint(span.aliases)

    def _head(self, entry: Entry, pair: Pair, in_brackets: bool) -> str:
        """The key with its colon, or the dash."""
        if entry.key is None or (entry.name == pair.key and self._spoiled.isdisjoint(entry.key.aliases)):
            return self._text[entry.start : entry.sign_end]
        self._spoiled.update(entry.key.anchors)
        return self._writer.inline(pair.key, entry.key.style, in_brackets) + self._text[entry.key.end : entry.sign_end]

    def _new_entry(self, span: Span, pair: Pair) -> str:
        writer, last = self._writer, span.entries[-1]
        if not span.is_block:
            value = writer.bracketed(pair.new, self._margin(last))
            if pair.key is None or last.key is None:
                return value
            colon = ":" if last.key.style and self._text[last.key.end : last.value.start] == ":" else ": "
            return writer.inline(pair.key, last.key.style if colon == ":" else "", True) + colon + value
        column = column_of(self._text, span.inside)
        if pair.key is None and all(entry.value.style == "{" for entry in span.entries) and not has_lines(pair.new):
            line = "-" + " " * (writer.dash_width - 1) + writer.inline(pair.new)
            if column + len(line) <= WIDTH:
                return line
        return writer.entry(pair.key, pair.new, column)

    def _margin(self, entry: Entry) -> str | None:
        before = self._text[entry.start - column_of(self._text, entry.start) : entry.start]
        return None if before.strip() else before

    def _bracketed_entry(self, parent: Span, pair: Pair) -> str:
        text, entry = self._text, parent.entries[pair.origin or 0]
        span, head = entry.value, self._head(entry, pair, True)
        if self._stays(span, pair):
            return head + text[entry.sign_end : span.end]
        if _is_patchable(span, pair):
            return head + text[entry.sign_end : span.inside] + self._collection(span, pair.old, pair.new)
        self._spoiled.update(span.anchors)
        gap = text[entry.sign_end : span.start]
        if entry.key and span.start == span.end:
            gap = " " if entry.sign_end > entry.key.end else ": "
        style = '"' if entry.key and not gap else span.style
        return head + gap + self._writer.bracketed(pair.new, self._margin(entry), style)

    def _block_entry(self, parent: Span, pair: Pair) -> str:
        text, entry = self._text, parent.entries[pair.origin or 0]
        span, head, end = entry.value, self._head(entry, pair, False), entry_end(text, entry)
        column = column_of(text, entry.start)
        if self._stays(span, pair):
            return head + text[entry.sign_end : end]
        if _is_patchable(span, pair) and not self._must_unfold(span, pair):
            rest = text[entry_end(text, span.entries[-1]) if span.is_block else span.end : end]
            return head + text[entry.sign_end : span.inside] + self._collection(span, pair.old, pair.new) + rest
        if self._writer.uses_blocks and (folded := refolded(text, span, pair.new, column)):
            self._spoiled.add(span)
            return head + text[entry.sign_end : span.inside] + folded + text[span.end : end]
        return self._replaced(head, entry, self._block_value(entry, pair, column), end)

    def _must_unfold(self, span: Span, pair: Pair) -> bool:
        """Text of several lines is unreadable within brackets, so a line of them gives way to a block."""
        is_simple = span.style and "\n" not in self._text[span.start : span.end] and not span.anchors
        return bool(is_simple) and self._writer.uses_blocks and has_lines(pair.new) and not has_lines(pair.old)

    def _block_value(self, entry: Entry, pair: Pair, column: int) -> str:
        """What follows the colon or the dash."""
        text, writer, span, new = self._text, self._writer, entry.value, pair.new
        if _is_patchable(span, pair):
            opening, inner = writer.opening(isinstance(new, list), column, entry.key is None)
            parts = [self._unfolded(span, part, inner) for part in self._pairs(span, pair.old, new)]
            return opening + ("\n" + " " * inner).join(parts)
        self._spoiled.update(span.anchors)
        if span.style in ("|", ">") and writer.uses_blocks and can_be_literal(new):
            margin = _MARGIN.search(text, line_end(text, span.inside), span.end)
            is_measurable = margin and not (span.text or "").lstrip("\n").startswith((" ", "\t"))
            return " " + literal_block(
                new, column, len(margin[0]) - column if margin and is_measurable else writer.step
            )
        if is_spread(new) or has_lines(new):
            return writer.after_sign(new, column, entry.key is None)
        return " " + writer.inline(new, span.style)

    def _unfolded(self, parent: Span, pair: Pair, column: int) -> str:
        if pair.origin is None:
            return self._writer.entry(pair.key, pair.new, column)
        entry = parent.entries[pair.origin]
        head = self._head(entry, pair, False).removesuffix(":") + ":" if entry.key else "-"
        if self._stays(entry.value, pair):
            return f"{head} {self._text[entry.value.start : entry.value.end]}".rstrip()
        if _is_patchable(entry.value, pair) and not has_lines(pair.new):
            return f"{head} {entry.value.style}{self._collection(entry.value, pair.old, pair.new)}"
        return head + self._block_value(entry, pair, column)

    def _replaced(self, head: str, entry: Entry, value: str, end: int) -> str:
        """The entry with a new value, and with the comments that stood around the old one."""
        text, span = self._text, entry.value
        gap = text[entry.sign_end : span.inside if span.is_block else span.start]
        remark, line_break, below = text[span.end : end].partition("\n")
        below = line_break + below
        if span.is_block:
            remark, below = "", "".join(lines for lines in block_gaps(text, span) if "#" in lines)
        elif span.style in ("|", ">"):
            found = _COMMENT.search(text, span.inside, line_end(text, span.inside))
            remark = found[0] if found else ""
        if gap and "\n" not in value and not span.is_block:
            return head + gap + value.lstrip(" ") + remark + below
        on_head, *lines = gap.split("\n")
        if found := _COMMENT.search(on_head):
            remark = found[0] + remark
        below = "".join(f"\n{line}" for line in lines if "#" in line) + below
        first, line_break, rest = value.partition("\n")
        return head + first + remark + line_break + rest + below


def _kept(pairs: list[Pair]) -> list[Pair]:
    return [pair for pair in pairs if pair.origin is not None]


def _is_patchable(span: Span, pair: Pair) -> bool:
    kind = {"mapping": dict, "list": list}.get(span.kind)
    return kind is not None and all(isinstance(value, kind) and value for value in (pair.old, pair.new))


def _has_open_block(text: str, span: Span) -> bool:
    if span.style in ("|", ">"):
        return "+" in text[span.inside : span.inside + 3] or span.end == len(text)
    return any(_has_open_block(text, entry.value) for entry in span.entries)
