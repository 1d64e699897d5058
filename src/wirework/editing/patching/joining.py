"""Puts a collection's entries together again, with the comments and blank lines that stood between them."""

import re
from collections.abc import Sequence
from itertools import pairwise

from wirework.editing.patching.spans import Entry, Span, column_of, line_end

Piece = tuple[int | None, str]
"""An entry's index in the file, or None if it is new, and its text."""

_COMMENT_LINE = re.compile(r"(?:\n[ \t]*(?=\n))*\n( *)#.*")
_COMMA = re.compile(r"^((?:\s|#.*)*+),")


def entry_end(text: str, entry: Entry) -> int:
    """An entry of a block has the rest of its last line, and the comments that are indented under it."""
    column, end = column_of(text, entry.start), line_end(text, entry.value.end)
    while (found := _COMMENT_LINE.match(text, end)) and len(found[1]) > column:
        end = found.end()
    return end


def block_gaps(text: str, span: Span) -> list[str]:
    """The whole lines above each entry, each after its line end. Those above the first are not the block's."""
    between = (text[entry_end(text, above) : entry.start] for above, entry in pairwise(span.entries))
    return ["", *(gap.rpartition("\n")[0] for gap in between)]


def joined_block(text: str, span: Span, pieces: Sequence[Piece]) -> str:
    gaps, margin = block_gaps(text, span), "\n" + " " * column_of(text, span.inside)
    is_airy = span.kind == "list" and len(gaps) > 1 and all(gap == "\n" or gap[:2] == "\n\n" for gap in gaps[1:])
    usual, kept = "\n" * is_airy, {origin for origin, _ in pieces}
    # A comment above a removed entry may be the heading of several, so it stays.
    left = ""
    for index, gap in enumerate(gaps):
        if index in kept:
            gaps[index], left = left + gap, ""
        elif "#" in gap:
            left += gap
    joined = "".join((gaps[origin] if origin else usual) + margin + piece for origin, piece in pieces)
    return joined.lstrip(" \t\n") + left


def joined_brackets(text: str, span: Span, pieces: Sequence[Piece]) -> str:
    """From past the opening bracket to the end. There is at least one old entry and one piece."""
    entries = span.entries
    starts, ends = [span.inside, *(entry.value.end for entry in entries)], [*(e.start for e in entries), span.end - 1]
    gaps = [text[start:end] for start, end in zip(starts, ends, strict=True)]
    remarks, leads = zip(*(_parted(_COMMA.sub(r"\1", gap)) for gap in gaps), strict=True)
    usual = _last_line(leads[-2]) if len(entries) > 1 or "\n" in leads[0] else " "
    kept = {origin for origin, _ in pieces} | {len(entries)}
    above, left = list(leads), ""
    for index, lead in enumerate(leads):
        if index in kept:
            above[index], left = left + lead, ""
        elif "#" in lead:
            left += lead.rpartition("\n")[0]
    parts: list[str] = []
    previous: int | None = -1
    for origin, piece in [*pieces, (len(entries), text[span.end - 1])]:
        is_first, is_closing = previous == -1, origin == len(entries)
        if previous is not None and origin == previous + 1 and above[origin] == leads[origin]:
            parts.append(gaps[origin])
        else:
            lead = usual if origin is None or (origin == 0 and not is_first) else above[origin]
            if is_first:
                lead = leads[0] + lead.lstrip() if "#" in lead else leads[0]
            remark = "" if previous is None else remarks[previous + 1]
            if (remark or "#" in lead) and not lead.startswith("\n"):
                lead = "\n" + " " * column_of(text, entries[0].start) + lead.lstrip()
            has_comma = bool(_COMMA.match(gaps[-1])) if is_closing else not is_first
            # A key with no value needs a space after its colon.
            space = " " * (not is_first and parts[-1].endswith(":"))
            parts.append(space + "," * has_comma + remark + lead)
        parts.append(piece)
        previous = origin
    return "".join(parts)


def _parted(gap: str) -> tuple[str, str]:
    """The comment that ends the line of the entry before, and what leads to the next."""
    first, line_break, rest = gap.partition("\n")
    return (first if "#" in first else "", line_break + rest) if line_break else ("", gap)


def _last_line(lead: str) -> str:
    return lead[max(lead.rfind("\n"), 0) :]
