"""Cutting a document into passages. None crosses a page or a section."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from wirework.knowledge.reading import Document

LONGEST = 1000
OVERLAP = 150
_LONGEST_TITLE = 120
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"={3,}|-{3,}")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})")
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"[.!?।؟]\s+|[。！？]", r"\n", r"\s+")]


class Passage(NamedTuple):
    page: int | None
    section: str
    """The headings above it, such as "Leave > Parents"."""
    text: str


def passages_of(document: Document) -> Iterator[Passage]:
    for page, text in document.pages:
        for section, body in _sections(text) if document.has_headings else [("", text)]:
            yield from (Passage(page, section, piece) for piece in _pieces(body.strip()) if piece)


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """A heading with nothing below it stays with the next section."""
    lines = text.split("\n")
    trail: dict[int, str] = {}
    start, has_body, fence = 0, False, ""
    for index, line in enumerate(lines):
        if marks := _FENCE.match(line):
            fence = marks[1] if not fence else "" if marks[1].startswith(fence) else fence
        elif not fence and (heading := _heading(lines, index)):
            if has_body:
                yield " > ".join(trail.values()), "\n".join(lines[start:index])
                start, has_body = index, False
            level, title = heading
            trail = {above: name for above, name in trail.items() if above < level} | {level: title[:_LONGEST_TITLE]}
            continue
        has_body = has_body or bool(line.strip(" \t=-"))
    yield " > ".join(trail.values()), "\n".join(lines[start:])


def _heading(lines: list[str], index: int) -> tuple[int, str] | None:
    if marked := _HEADING.match(lines[index]):
        return len(marked[1]), marked[2].strip()
    stands_alone = lines[index].strip() and (index == 0 or not lines[index - 1].strip())
    if stands_alone and index + 1 < len(lines) and _UNDERLINE.fullmatch(lines[index + 1].rstrip()):
        return 1 if lines[index + 1][0] == "=" else 2, lines[index].strip()
    return None


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > LONGEST:
        end = max(_breaks(text, start + LONGEST // 2, start + LONGEST), default=start + LONGEST)
        yield text[start:end].strip()
        start = min(_breaks(text, end - OVERLAP, end - OVERLAP // 5), default=end - OVERLAP)
    yield text[start:].strip()


def _breaks(text: str, start: int, end: int) -> list[int]:
    """The places of the strongest kind of break in this stretch: paragraph, sentence, line or word."""
    for pattern in _BREAKS:
        if places := [match.end() for match in pattern.finditer(text, start, end)]:
            return places
    return []
