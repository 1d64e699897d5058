"""Gives an edited text the line ends of the original."""

import re
from collections import Counter
from difflib import SequenceMatcher

_LINE_END = re.compile(r"\r\n|\r|\n")


def with_line_ends_of(original: str, edited: str) -> str:
    """`edited` has `\\n` alone. Where the original mixes several kinds, each line that stayed keeps its own."""
    if "\r" not in original:
        return edited
    ends = _LINE_END.findall(original)
    (usual, _), *others = Counter(ends).most_common()
    if not others:
        return edited.replace("\n", usual)
    *lines, last = edited.split("\n")
    new_ends = [usual] * len(lines)
    for start, new_start, size in SequenceMatcher(None, _LINE_END.split(original)[:-1], lines).get_matching_blocks():
        new_ends[new_start : new_start + size] = ends[start : start + size]
    return "".join(line + end for line, end in zip(lines, new_ends, strict=True)) + last
