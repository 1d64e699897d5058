"""Filters for a reply that is still arriving. What they let through always begins the final content."""

from collections.abc import Callable

from wirework.agents.replies import THINK_CLOSE, THINK_OPEN, unwrapped

_JSON_OUTSIDE_STRINGS = frozenset('{}[]:,"0123456789+-.eE' + "true" + "false" + "null")


class ReplyStream:
    """Drops opening reasoning, holds what may be a wrapper until that is known, and sends all else at once."""

    def __init__(self, send: Callable[[str], None], *, unwrap: bool) -> None:
        self._send = send
        self._wrapper = _WrapperWatch() if unwrap else None
        self._stage: Callable[[str], None] = self._opening
        self._blank: list[str] = []
        self._partial_tag = ""
        self.has_sent = False

    def feed(self, chunk: str) -> None:
        if chunk:
            self._stage(chunk)

    def _opening(self, chunk: str) -> None:
        text = self._partial_tag + chunk
        start = text.lstrip()
        self._blank.append(text[: len(text) - len(start)])
        self._partial_tag = ""
        if start.startswith(THINK_OPEN):
            self._move_to(self._thinking, start.removeprefix(THINK_OPEN))
        elif THINK_OPEN.startswith(start):
            self._partial_tag = start
        else:
            self._move_to(self._content, "".join(self._blank) + start)

    def _thinking(self, chunk: str) -> None:
        thought, closed, rest = (self._partial_tag + chunk).partition(THINK_CLOSE)
        self._partial_tag = thought[-len(THINK_CLOSE) :]
        if closed:
            self._move_to(self._after_thinking, rest)

    def _after_thinking(self, chunk: str) -> None:
        if start := chunk.lstrip():
            self._move_to(self._content, start)

    def _content(self, chunk: str) -> None:
        released = self._wrapper.release(chunk) if self._wrapper else chunk
        if released:
            self.has_sent = True
            self._move_to(self._send, released)

    def _move_to(self, stage: Callable[[str], None], text: str) -> None:
        self._stage = stage
        self.feed(text)


class _WrapperWatch:
    """Follows text that opens like a JSON object, just closely enough to tell when it cannot be a wrapper."""

    def __init__(self) -> None:
        self._held: list[str] = []
        self._marks = 0
        self._depth = 0
        self._in_string = False
        self._escaped = False
        self._is_whole = False

    def release(self, chunk: str) -> str:
        """All the text so far once it is known to be no wrapper, and nothing until then."""
        self._held.append(chunk)
        was_whole = self._is_whole
        if not all(map(self._may_follow, chunk)):
            return "".join(self._held)
        if self._is_whole and not was_whole and unwrapped(text := "".join(self._held)) is None:
            return text
        return ""

    def _may_follow(self, character: str) -> bool:
        if self._in_string:
            self._in_string = self._escaped or character != '"'
            self._escaped = not self._escaped and character == "\\"
            return character >= " "
        if character.isspace():
            return True
        self._marks += 1
        if self._is_whole or (self._marks <= 2 and character != '{"'[self._marks - 1]):
            return False
        self._in_string = character == '"'
        self._depth += (character == "{") - (character == "}")
        self._is_whole = self._depth == 0
        return character in _JSON_OUTSIDE_STRINGS
