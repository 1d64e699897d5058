"""Edits text that its author wrapped over several lines, and leaves the wrapping alone."""

import re
from difflib import SequenceMatcher
from typing import Any

import yaml

from wirework.editing.patching.spans import Span, line_end

_SPACE = re.compile(r"(\s+)")
_MOST_WORDS = 5000


def refolded(text: str, span: Span, new: Any, column: int) -> str | None:
    """The scalar with only the changed words replaced. None if it is not wrapped, or would then read otherwise."""
    source = text[span.inside : span.end]
    if span.kind != "scalar" or span.style == "|" or "\n" not in source or not span.text or not isinstance(new, str):
        return None
    start = line_end(source, 0) if span.style == ">" else len(span.style)
    words = source[start : len(source) - (span.style in ("'", '"'))].strip()
    start = source.index(words, start)
    written, before, after = (_SPACE.split(part.strip()) for part in (words, span.text, new))
    if len(written) != len(before) or max(len(before), len(after)) > _MOST_WORDS:
        return None
    # Each word goes with the space before it, so that the matcher does not take spaces for common ground.
    written, before, after = (
        [parts[0], *map(str.__add__, parts[1::2], parts[2::2])] for parts in (written, before, after)
    )
    margin = "\n" + re.findall(r"\n( *)\S", source + "\n.")[0]
    result = []
    for change, first, last, new_first, new_last in SequenceMatcher(None, before, after).get_opcodes():
        if change == "equal":
            result += written[first:last]
            continue
        added = [re.sub(r"\n+", lambda found: found[0] + margin, word) for word in after[new_first:new_last]]
        for index, (was, word) in enumerate(zip(before[first:last], after[new_first:new_last], strict=False)):
            if _lead(was) == _lead(word):
                added[index] = _lead(written[first + index]) + word.lstrip()
        result += added
    edited = source[:start] + "".join(result) + source[start + len(words) :]
    return edited if _reads_as(edited, column) == new else None


def _lead(word: str) -> str:
    return word[: len(word) - len(word.lstrip())]


def _reads_as(scalar: str, column: int) -> Any:
    try:
        return yaml.load(f"{' ' * column}key: {scalar}\n", yaml.CSafeLoader)["key"]
    except (yaml.YAMLError, ValueError):
        return None
