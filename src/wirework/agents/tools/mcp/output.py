"""What a stdio server writes to its standard error."""

import asyncio
import os
from collections import deque
from typing import TextIO

from wirework.agents.tools.mcp.keeper import MARK

_KEPT_LINES = 200
_LAST_WORDS = 12
_LONGEST_LINE = 64 * 1024
_PIPE_BYTES = 1024 * 1024


class ErrorOutput:
    """Always read, so that a talkative server never blocks, and kept within bounds."""

    def __init__(self) -> None:
        self.reports: dict[str, int] = {}
        """From the keeper, by kind."""
        self.last_words: deque[str] = deque(maxlen=_LAST_WORDS)
        self.ended = asyncio.Event()
        self._unread: deque[str] = deque(maxlen=_KEPT_LINES)
        self._partial = b""
        self._pipe: int | None = None
        self._loop = asyncio.get_running_loop()

    def open(self) -> TextIO:
        """The end to give to the process."""
        self._pipe, theirs = os.pipe()
        os.set_blocking(self._pipe, False)
        self._loop.add_reader(self._pipe, self.read)
        return os.fdopen(theirs, "w")

    def close(self) -> None:
        self.read()
        self._release()

    def _release(self) -> None:
        if self._pipe is not None:
            self._loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._pipe = None
        self.ended.set()

    def read(self) -> None:
        if self._pipe is None:
            return
        try:
            chunk = os.read(self._pipe, _PIPE_BYTES)
        except BlockingIOError:
            return
        *lines, self._partial = (self._partial + (chunk or b"\n")).split(b"\n")
        if len(self._partial) > _LONGEST_LINE:
            lines.append(self._partial)
            self._partial = b""
        for line in lines:
            text, _, report = line.decode(errors="replace").partition(MARK)
            self.add(text)
            kind, _, number = report.partition(" ")
            if number.removeprefix("-").isdecimal():
                self.reports[kind] = int(number)
        if not chunk:
            self._release()

    def add(self, line: str) -> None:
        if line := line.rstrip():
            self._unread.append(line)
            self.last_words.append(line)

    def take(self) -> list[str]:
        self.read()
        lines = list(self._unread)
        self._unread.clear()
        return lines
