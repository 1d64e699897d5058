"""Hiding secrets in text, values, streams and stored rows."""

import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, quote_plus

from wirework.core.errors import NodeError
from wirework.core.values import copy_of

MASK = "***"
SHORTEST_SECRET = 8

_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?[0-9][0-9.eE+-]*+')
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?")


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


# Stored marks name these steps, so the names stay for good.
_STEPS: dict[str, Callable[[str], str]] = {
    "plain": str,
    "json": _escaped,
    "ascii": lambda text: json.dumps(text)[1:-1],
    "url": lambda text: quote(text, safe="", errors="surrogatepass"),
    "path": lambda text: quote(text, safe="/", errors="surrogatepass"),
    "form": lambda text: quote_plus(text, errors="surrogatepass"),
    "lower": lambda text: re.sub("%[0-9A-F]{2}", lambda escape: escape[0].lower(), text),
}
_SPELLINGS = (
    *("plain", "json", "ascii", "json+json", "json+ascii", "ascii+json"),
    *("url", "path", "form", "url+lower", "path+lower", "form+lower"),
)


def _spell(value: str, spelling: str) -> str:
    return functools.reduce(_take_step, spelling.split("+"), value)


def _take_step(text: str, step: str) -> str:
    if step.startswith("line"):
        # The secret may have fewer lines now than when the mark was stored.
        return "".join(text.splitlines()[int(step.removeprefix("line")) :][:1]).strip()
    return _STEPS[step](text)


@dataclass(slots=True)
class _Span:
    """A run of overlapping secrets. Each part is [name, spelling, characters that the part before it covers]."""

    start: int
    end: int
    parts: list[list[Any]]


class Masker:
    """Hides a fixed set of secrets, given by name. False when it has nothing to hide."""

    __slots__ = ("_forms", "_stored_forms")

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._forms: dict[str, tuple[str, str]] = {}
        for spelling in _SPELLINGS:
            for name, value in secrets.items():
                if len(value) >= SHORTEST_SECRET:
                    self._forms.setdefault(_spell(value, spelling), (name, spelling))
        # Printed output is logged line by line, so each line of a secret is one too.
        for name, value in secrets.items():
            for number, line in enumerate(map(str.strip, value.splitlines())):
                if len(line) >= SHORTEST_SECRET:
                    self._forms.setdefault(line, (name, f"line{number}"))
        self._stored_forms = tuple(_escaped(form) for form in self._forms)

    def __bool__(self) -> bool:
        return bool(self._forms)

    def mask(self, text: str) -> str:
        spans = self._spans(text)
        return MASK.join(_between(text, spans)) if spans else text

    def mask_value(self, value: Any) -> Any:
        """A deep copy of a JSON value. A number that spells a secret becomes text."""
        if not self._forms:
            return copy_of(value)
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, dict):
            return self._mask_object(value)
        if isinstance(value, list | tuple):
            return [self.mask_value(item) for item in value]
        return MASK if isinstance(value, int | float) and self._spans(str(value)) else value

    def stream(self) -> "StreamMasker":
        return StreamMasker(self)

    def seal(self, json_text: str) -> tuple[str, list[Any]]:
        """Valid JSON with `***` for each secret, and the marks from which `unseal` puts them back."""
        if not self._holds_secret(json_text):
            return json_text, []
        pieces: list[str] = []
        marks: list[Any] = []
        length = 0
        for piece, mark in self._sealed_pieces(json_text):
            if mark:
                marks.append({"at": length, **mark})
            pieces.append(piece)
            length += len(piece)
        return "".join(pieces), marks

    def _holds_secret(self, json_text: str) -> bool:
        return any(form in json_text for form in self._stored_forms)

    def _sealed_pieces(self, json_text: str) -> Iterator[tuple[str, dict[str, Any] | None]]:
        done = 0
        for token in _SCALAR.finditer(json_text):
            if not self._holds_secret(token[0]):
                continue
            # Searching the decoded text keeps a match from starting or ending inside an escape.
            is_text = token[0].startswith('"')
            text = json.loads(token[0]) if is_text else token[0]
            spans = self._spans(text)
            first, *gaps = _between(text, spans)
            yield json_text[done : token.start()], None
            done = token.end()
            if is_text:
                yield '"' + _escaped(first), None
                for span, gap in zip(spans, gaps, strict=True):
                    yield MASK, {"parts": span.parts}
                    yield _escaped(gap), None
                yield '"', None
            else:
                rest = [part for span, gap in zip(spans, gaps, strict=True) for part in (*span.parts, gap)]
                yield f'"{MASK}"', {"parts": [first, *rest], "number": True}
        yield json_text[done:], None

    def _mask_object(self, value: dict[Any, Any]) -> dict[Any, Any]:
        masked: dict[Any, Any] = {}
        for key, item in value.items():
            name = base = self.mask_value(key)
            while name in masked:  # Two secret keys must not swallow each other's values.
                name = f"{base} ({len(masked) + 1})" if name == base else name + "*"
            masked[name] = self.mask_value(item)
        return masked

    def _spans(self, text: str) -> list[_Span]:
        found = []
        for form in self._forms:
            start = text.find(form)
            while start >= 0:
                found.append((start, -len(form), form))
                start = text.find(form, start + 1)
        spans: list[_Span] = []
        for start, _, form in sorted(found):
            end = start + len(form)
            if not spans or start >= spans[-1].end:
                spans.append(_Span(start, end, [[*self._forms[form], 0]]))
            elif end > spans[-1].end:
                spans[-1].parts.append([*self._forms[form], spans[-1].end - start])
                spans[-1].end = end
        return spans

    def _undecided_from(self, text: str) -> int:
        """Where the longest ending begins that more text could make a secret."""
        earliest = len(text)
        for form in self._forms:
            start = text.find(form[0], max(0, len(text) - len(form) + 1), earliest)
            while start >= 0 and not form.startswith(text[start:]):
                start = text.find(form[0], start + 1, earliest)
            if start >= 0:
                earliest = start
        return earliest


class StreamMasker:
    """Masks text that comes in pieces, holding back only what may begin a secret."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._held = ""
        self._covered = 0  # How much of the held text a mask already sent stands for.

    def feed(self, text: str) -> str:
        self._held += text
        return self._release(self._masker._undecided_from(self._held))

    def flush(self) -> str:
        return self._release(len(self._held))

    def _release(self, count: int) -> str:
        released = []
        done = self._covered
        for span in self._masker._spans(self._held):
            if span.start >= count:
                break
            if span.start >= done:
                released += [self._held[done : span.start], MASK]
            done = max(done, span.end)
        released.append(self._held[done:count])
        self._held, self._covered = self._held[count:], max(0, done - count)
        return "".join(released)


def _between(text: str, spans: list[_Span]) -> list[str]:
    starts = [0, *(span.end for span in spans)]
    ends = [*(span.start for span in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def unseal(text: str, marks: list[Any], lookup: Callable[[str], str | None]) -> str:
    """The JSON text that `Masker.seal` was given, with the values that its secrets have now."""
    pieces = []
    done = 0
    for mark in marks:
        restored = "".join(_restore(part, lookup) for part in mark["parts"])
        pieces.append(text[done : mark["at"]])
        if mark.get("number"):
            pieces.append(restored if _NUMBER.fullmatch(restored) else f'"{_escaped(restored)}"')
            done = mark["at"] + len(f'"{MASK}"')
        else:
            pieces.append(_escaped(restored))
            done = mark["at"] + len(MASK)
    return "".join(pieces) + text[done:]


def _restore(part: Any, lookup: Callable[[str], str | None]) -> str:
    if isinstance(part, str):
        return part
    name, spelling, covered = part
    value = lookup(name)
    if value is None:
        remedy = "Set it in the environment or in .env."
        raise NodeError("missing-secret", f"This run used the secret {name}, which is no longer set. {remedy}")
    return _spell(value, spelling)[covered:]
