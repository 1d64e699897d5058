"""What a worker prints, as log lines."""

import threading
from collections.abc import Callable
from typing import IO

from wirework.core.limits import MB

MAX_LINES = 10_000
MAX_BYTES = 4 * MB


class Output:
    """Reads a worker's output pipe for as long as it is open, so that printing never blocks."""

    def __init__(self, pipe: IO[bytes], mark_line: bytes) -> None:
        self._pipe = pipe
        self._mark_line = mark_line
        self._log: Callable[[str], None] | None = None
        self._lines_left = self._bytes_left = 0
        self._call_ended = threading.Semaphore(0)
        self._reader = threading.Thread(target=self._read, name="wirework-worker-output", daemon=True)

    def begin(self, log: Callable[[str], None]) -> None:
        self._lines_left, self._bytes_left, self._log = MAX_LINES, MAX_BYTES, log
        # Not earlier, so that the first call hears why a worker could not start.
        if self._reader.ident is None:
            self._reader.start()

    def finish(self, timeout: float | None = None) -> None:
        """Wait until the call's last line has been logged."""
        self._call_ended.acquire(timeout=timeout)
        self._log = None

    def _read(self) -> None:
        with self._pipe:
            while line := self._pipe.readline(MAX_BYTES + 1):
                if line == self._mark_line:
                    self._call_ended.release()
                elif (log := self._log) is not None and line.strip():
                    self._emit(log, line)
        self._call_ended.release(2)

    def _emit(self, log: Callable[[str], None], line: bytes) -> None:
        self._lines_left -= 1
        self._bytes_left -= len(line)
        if self._lines_left < 0 or self._bytes_left < 0:
            self._log = None
            log(f"The rest of the output is left out: a call logs {MAX_LINES:,} lines or {MAX_BYTES // MB} MB at most.")
        else:
            log(line.decode("utf-8", "replace").rstrip("\r\n"))
