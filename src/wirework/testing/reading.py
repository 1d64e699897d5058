"""Reads a turn of a test file: what is said, what is answered and what is expected."""

import re
from collections.abc import Mapping
from typing import Any

from wirework.core.problems import suggest
from wirework.core.reading.entries import Entry, kind_of
from wirework.core.reading.report import quoted
from wirework.core.schemas import schema_fault
from wirework.sdk.signals import Answer
from wirework.testing.shapes import CaseAnswer, CaseTurn, Expect, TextCheck

TEXT_CHECKS = ("equals", "contains", "matches", "schema")

_EXPECT_KEYS = ("status", "error", "reply", "ran", "skipped", "tools", "sent", "max_tokens", "max_cost")
_STATUSES = ("completed", "failed", "paused")


class Part(Entry):
    """A mapping of a test file. What does not fit is reported, and read as if it were left out."""

    __slots__ = ()

    def part(self, key: str, subject: str) -> "Part":
        value = self.values.get(key)
        if value is not None and not isinstance(value, dict):
            self.misfit(key, "a mapping")
        return Part(value if isinstance(value, dict) else {}, (*self.path, key), subject, self.source, self.report)

    def parts(self, key: str, subject: str) -> list["Part"]:
        written = self.values.get(key)
        if written is not None and not isinstance(written, list):
            self.misfit(key, 'a list, with "- " before each item')
            return []
        parts = []
        for index, item in enumerate(written or ()):
            if isinstance(item, dict):
                parts.append(Part(item, (*self.path, key, index), subject, self.source, self.report))
            else:
                self.complain("bad-value", f'An item of "{key}" is {kind_of(item)}. It must be a mapping.', key, index)
        return parts

    def texts(self, key: str) -> tuple[str, ...]:
        """One text need not be in a list."""
        written = self.values.get(key)
        if not isinstance(written, list):
            return () if (text := self.text(key)) is None else (text,)
        if any(item is None or isinstance(item, dict | list) for item in written):
            self.complain("bad-value", f'Each item of "{key}" must be text. Put it in quotes.', key)
            return ()
        spellings = self.source.spellings
        return tuple(spellings.get((*self.path, key, index)) or str(item) for index, item in enumerate(written))

    def amount(self, key: str) -> float | None:
        value = self.values.get(key)
        if value is None or (type(value) in (int, float) and 0 <= value < 1e15):
            return value  # type: ignore[no-any-return]
        self.misfit(key, "a number from 0 to 10^15")
        return None

    def refuse_empty(self, keys: tuple[str, ...]) -> None:
        """An expectation that was left blank would pass whatever happened."""
        for key in keys:
            if key in self.values and self.values[key] is None:
                self.complain("bad-value", f'"{key}" is empty. Give it a value, or remove it.', key)


def turn_of(turn: Part) -> CaseTurn:
    answers = tuple(_answer_of(answer) for answer in turn.parts("answers", "this answer"))
    expect = _expect_of(turn.part("expect", '"expect"'))
    return CaseTurn(turn.path, turn.text("message") or "", turn.values.get("data"), answers, expect)


def text_check_of(owner: Part, key: str) -> TextCheck | None:
    written = owner.values.get(key)
    if not isinstance(written, dict):
        return None if written is None else TextCheck(equals=owner.text(key))
    check = owner.part(key, f'"{key}"')
    check.check_keys(TEXT_CHECKS)
    check.refuse_empty(TEXT_CHECKS)
    if not written:
        check.complain("bad-value", f'"{key}" checks nothing. Give it one of: {", ".join(TEXT_CHECKS)}.')
    pattern, schema = check.text("matches"), written.get("schema")
    try:
        re.compile(pattern or "")
    except (re.error, OverflowError, RecursionError) as error:
        check.complain("bad-value", f'"matches" is not a regular expression: {error}.', "matches")
    if schema is not None and (fault := schema_fault(schema)):
        check.complain("bad-value", f'"schema" is not a JSON Schema: {fault}.', "schema")
    return TextCheck(check.text("equals"), check.texts("contains"), pattern, schema)


def _answer_of(answer: Part) -> CaseAnswer:
    answer.check_keys(("node", "approved", "value", "comment"))
    approved = answer.values.get("approved", True)
    if not isinstance(approved, bool):
        answer.misfit("approved", "true or false")
    given = Answer(approved, "value" in answer.values, answer.values.get("value"), answer.text("comment"))
    return CaseAnswer(answer.path, answer.required_name("node", "check") or "", given)


def _expect_of(expect: Part) -> Expect:
    expect.check_keys(_EXPECT_KEYS)
    expect.refuse_empty(_EXPECT_KEYS)
    error = expect.text("error")
    status = expect.text("status") or ("failed" if error else "completed")
    if status not in _STATUSES:
        message = f"{quoted(status)} is not a status.{suggest(status, _STATUSES, 'statuses')}"
        expect.complain("bad-value", message, "status")
    elif error and status != "failed":
        expect.complain("bad-value", f'Only a turn that failed has an "error". Remove "status: {status}".', "status")
    return Expect(
        expect.path,
        status,
        error,
        text_check_of(expect, "reply"),
        expect.texts("ran"),
        expect.texts("skipped"),
        _listed(expect, "tools", "this call", ("name", "node", "args", "result", "failed"), "look_up"),
        _listed(expect, "sent", "this item", ("node",), "notify"),
        expect.amount("max_tokens"),
        expect.amount("max_cost"),
    )


def _listed(
    expect: Part, key: str, subject: str, keys: tuple[str, ...], example: str
) -> tuple[Mapping[str, Any], ...] | None:
    """The first of `keys` is required."""
    items = []
    for item in expect.parts(key, subject):
        if key == "tools":
            item.check_keys(keys)
        item.required_name(keys[0], example)
        values = {name: value for name, value in item.values.items() if not name.startswith("x-")}
        items.append(values | {name: item.text(name) for name in ("name", "node") if name in values and name in keys})
    return tuple(items) if key in expect.values else None
