"""What a search's thread and its caller share."""

import threading
import time
from collections.abc import Callable

Progress = Callable[[str, float | None, float | None], None]


class Cancelled(BaseException):
    """No `Exception`, so that it is never taken for a fault in a document."""


class Job:
    def __init__(self, progress: Progress) -> None:
        self.notes: list[str] = []
        """Lines for the node's log."""
        self._progress = progress
        self._cancelled = threading.Event()
        self._told = "", 0.0

    def cancel(self) -> None:
        self._cancelled.set()

    def check(self) -> None:
        if self._cancelled.is_set():
            raise Cancelled

    def progress(self, text: str, done: float | None = None, total: float | None = None) -> None:
        self.check()
        last_text, last_time = self._told
        if text != last_text or (total and done == total) or time.monotonic() - last_time > 0.2:
            self._told = text, time.monotonic()
            self._progress(text, done, total)
