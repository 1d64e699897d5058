"""One mapping of a flow file, with typed access that reports what does not fit."""

import json
import re
import unicodedata
from collections.abc import Collection
from typing import Any

from wirework.core.document import Source, ValuePath
from wirework.core.problems import suggest
from wirework.core.reading import hints
from wirework.core.reading.report import Report, quoted

_WORD = re.compile(r"[\w-]+")
_JOINERS = "\u200c\u200d"


def is_id(text: str) -> bool:
    """Letters with their marks, digits, `_` and `-`. Persian and Sinhala also need joiners inside a word."""
    if _WORD.fullmatch(text):
        return True
    if not _WORD.match(text):
        return False
    return all(unicodedata.category(char)[0] == "M" or char in _JOINERS for char in set(_WORD.sub("", text)))


def kind_of(value: Any) -> str:
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    if isinstance(value, dict | list):
        return "a mapping" if isinstance(value, dict) else "a list"
    return "empty" if value is None else json.dumps(value)[:40]


class Entry:
    """The top of the file, a node or an edge. `subject` is how messages name it."""

    __slots__ = ("node", "path", "report", "source", "subject", "values")

    def __init__(self, values: Any, path: ValuePath, subject: str, source: Source, report: Report) -> None:
        self.values = values
        self.path = path
        self.subject = subject
        self.source = source
        self.report = report
        self.node: str | None = None

    def complain(self, code: str, message: str, *steps: str | int) -> None:
        self.report.add(code, message, self.source.line((*self.path, *steps)), self.node)

    @property
    def name(self) -> str:
        return self.subject if self.node is None else f"node {quoted(self.node)}"

    def misfit(self, key: str, wanted: str, code: str = "bad-value") -> None:
        self.complain(code, f'In {self.name}, "{key}" is {kind_of(self.values[key])}. It must be {wanted}.', key)

    def text(self, key: str) -> str | None:
        """Text, or a number or boolean as it was spelled. None if it is missing, null or was reported."""
        value = self.values.get(key)
        if value is None or isinstance(value, str):
            return value
        if isinstance(value, dict | list):
            self.misfit(key, "text")
            return None
        return self.source.spellings.get((*self.path, key)) or json.dumps(value)

    def required_name(self, key: str, example: str) -> str | None:
        if self.values.get(key) in (None, ""):
            self.complain("missing-field", f'There is no "{key}" in {self.name}. Add one, as in "{key}: {example}".')
            return None
        text = self.text(key)
        if text and (mistake := hints.pasted_name(text)):
            self.complain("bad-file", mistake, key)
            return None
        return text

    def check_keys(self, known: Collection[str], fallback: str = "") -> None:
        for key in self.values:
            if key in known or key.startswith("x-"):
                continue
            unused = [name for name in known if name not in self.values]
            remedy = suggest(key, unused) or fallback or f" The keys are: {', '.join(known)}."
            if ":" in key:
                remedy = " Put a space after the colon."
            message = f'{quoted(key)} is not a key of {self.name}.{remedy} Keys of your own begin with "x-".'
            self.complain("unknown-field", message, key)
