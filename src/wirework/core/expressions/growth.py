"""Checks made before a filter or method runs, for those whose work can far outgrow what they are given.

Each takes the arguments of the function that it stands before.
"""

from collections.abc import Callable
from typing import Any

from wirework.core.expressions.budget import active, allow_bits, allow_size


def _padding(text: str, width: int = 80, fill: str = " ") -> None:
    allow_size(width)


def _tabs(text: str, tabsize: int = 8) -> None:
    allow_size(len(text) + text.count("\t") * tabsize)


def _replacing(text: str, old: str, new: str, count: int | None = None) -> None:
    found = text.count(old) if count is None or count < 0 else min(count, text.count(old))
    allow_size(len(text) + found * (len(new) - len(old)))
    active.get().spend(found // 8)


def _indenting(text: str, width: int | str = 4, first: bool = False, blank: bool = False) -> None:
    active.get().spend(len(text) // 8)
    allow_size(len(text) + (len(text.splitlines()) + 1) * (len(width) if isinstance(width, str) else width))


def _wrapping(
    text: str,
    width: int = 79,
    break_long_words: bool = True,
    wrapstring: str | None = None,
    break_on_hyphens: bool = True,
) -> None:
    active.get().spend(2 * len(text))
    longest_word = max(map(len, text.split(" ")))
    lines = 2 * len(text) // max(int(width), 1) + text.count("\n")
    active.get().spend(lines * (8 + longest_word // 2048))
    allow_size(lines * len(wrapstring or ""))


def _splitting(text: str, sep: str | None = None, maxsplit: int = -1) -> None:
    most = text.count(sep) if sep else len(text) // 4
    active.get().spend(most if maxsplit < 0 else min(most, maxsplit))


def _pairwise(text: str, chars: str | None = None, *rest: Any, **named: Any) -> None:
    """Stripping and searching backwards may compare every character with every other."""
    active.get().spend(len(text) * len(chars or "") // 256)


def _splitting_backwards(text: str, sep: str | None = None, maxsplit: int = -1) -> None:
    _pairwise(text, sep)
    _splitting(text, sep, maxsplit)


def _batching(value: Any, linecount: int, fill_with: Any = None) -> None:
    if fill_with is not None:
        active.get().spend(max(int(linecount), 0))


def _slicing(value: Any, slices: int, fill_with: Any = None) -> None:
    active.get().spend(8 * max(int(slices), 0))


def _rounding(value: Any, precision: int = 0, method: str = "common") -> None:
    allow_bits(abs(precision) * 4)
    active.get().spend(abs(precision))


def _summing(values: Any, attribute: Any = None, start: Any = 0) -> None:
    if isinstance(start, list | tuple):
        active.get().spend(len(values) * (active.get().weigh(values).items + len(start)) // 64)


def _stripping_tags(text: str) -> None:
    active.get().spend(len(text) + len(text) * text.count("<") // 2048)


def _by_character(divisor: int) -> Callable[..., None]:
    return lambda value, *args, **kwargs: active.get().spend(active.get().weigh(value).size // divisor)


BEFORE_FILTER: dict[str, Callable[..., None]] = {
    "batch": _batching,
    "center": _padding,
    "indent": _indenting,
    "round": _rounding,
    "slice": _slicing,
    "striptags": _stripping_tags,
    "sum": _summing,
    "title": _by_character(1),
    "trim": _pairwise,
    "urlencode": _by_character(2),
    "wordcount": _by_character(2),
    "wordwrap": _wrapping,
}

BEFORE_METHOD: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _padding),
    **dict.fromkeys(("strip", "lstrip", "rstrip", "rfind", "rindex", "rpartition"), _pairwise),
    "expandtabs": _tabs,
    "replace": _replacing,
    "rsplit": _splitting_backwards,
    "split": _splitting,
    "splitlines": _by_character(4),
}
