"""Finding which label a model answered with, without guessing."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any

from wirework.agents.replies import data_of, unfenced
from wirework.core.values import text_of

_ANSWER_KEYS = ("label", "category", "class", "classification", "intent", "route", "choice", "answer", "response")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[_*#+.\[\]()-])")
_PAIRED_MARKS = "*_`\"'"
_DEEPEST_PAIRING = 8


def folded(text: str) -> str:
    """The form in which labels are compared."""
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).split())


def find_label(answer: str, labels: Iterable[str]) -> str | None:
    """The label that is the whole answer, bare or in JSON, but for its case and the punctuation around it."""
    known = {folded(label): label for label in labels}
    for reading in _readings(answer):
        if (found := _match(folded(reading), known)) is not None:
            return known[found]
    return None


def _readings(answer: str) -> Iterator[str]:
    bare = unfenced(answer)
    yield bare
    yield _MARKDOWN_ESCAPE.sub("", bare)
    value = data_of(answer.strip().removesuffix("."))
    while isinstance(value, dict | list):
        value = _chosen(value)
    if value is not None:
        yield text_of(value)


def _chosen(holder: dict[str, Any] | list[Any]) -> Any:
    """The part of a JSON answer that is the choice. A label that is only mentioned, as in a reason, is none."""
    if isinstance(holder, list):
        return holder[0] if len(holder) == 1 else None
    by_key = {key.casefold(): value for key, value in holder.items()}
    key = next((key for key in _ANSWER_KEYS if key in by_key), None)
    return _chosen(list(holder.values())) if key is None else by_key[key]


def _match(text: str, known: dict[str, str]) -> str | None:
    for _ in range(_DEEPEST_PAIRING):
        if text in known:
            return text
        if len(text) < 3 or text[0] != text[-1] or text[0] not in _PAIRED_MARKS:
            break
        text = text[1:-1]
    start, end = _core(text)
    fitting = [label for label in known if text.find(label, max(0, end - len(label)), start + len(label)) >= 0]
    # A label's own punctuation is not stray: ".net." is ".net", even if "net" is a label too.
    best = [label for label in fitting if not any(label in other for other in fitting if other != label)]
    return best[0] if len(best) == 1 else None


def _core(text: str) -> tuple[int, int]:
    """Where the text begins and ends without its stray marks. Those of "-1", ".5", "c#" and "5%" have a meaning."""
    start, end = 0, len(text)
    while (
        start < end and _is_stray(text[start]) and not (text[start] in "-." and text[start + 1 : start + 2].isdigit())
    ):
        start += 1
    while end > start and _is_stray(text[end - 1]) and text[end - 1] not in "#%":
        end -= 1
    return start, end


def _is_stray(character: str) -> bool:
    category = unicodedata.category(character)
    return character in " `<>" or category[0] == "P" or category == "Cf"
