"""The streams under a server's log."""

import contextlib
import io
import logging
import os
import threading
import time

MOST_WAITING_LINES = 10_000
_LONGEST_PRINTED_LINE = 1_000_000
_BATCH_SECONDS = 0.02
_LAST_LINES_SECONDS = 2


class LineWriter(logging.Handler):
    """Writes from a thread of its own, so that a reader of the log who stalls does not stall the server."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._waiting: list[str] = []
        self._dropped = 0
        self._is_closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._write, name="wirework-log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except Exception as error:
            line = self._notice(f"The logger {record.name} gave a line that cannot be written: {error!r}")
        with self._changed:
            if len(self._waiting) < MOST_WAITING_LINES:
                self._waiting.append(line)
                self._changed.notify()
            else:
                self._dropped += 1

    def close(self) -> None:
        with self._changed:
            was_closed, self._is_closed = self._is_closed, True
            self._changed.notify()
        if not was_closed:
            self._thread.join(_LAST_LINES_SECONDS)
        super().close()

    def _notice(self, text: str) -> str:
        return self.format(logging.LogRecord("wirework", logging.WARNING, "", 0, text, None, None))

    def _write(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._is_closed)
                lines, dropped, self._waiting, self._dropped = self._waiting, self._dropped, [], 0
            if not lines:
                return
            if dropped:
                lines.append(self._notice(f"{dropped} lines were dropped, since the log was not read in time."))
            rest = memoryview(("\n".join(lines) + "\n").encode("utf-8", "backslashreplace"))
            with contextlib.suppress(OSError):
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
            time.sleep(_BATCH_SECONDS)


class Printed(io.RawIOBase):
    """Makes a record of each line that a node prints, which could else pass for one of the server's own."""

    def __init__(self, handler: logging.Handler, name: str) -> None:
        self._handler = handler
        self._name = name
        self._unfinished = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 2

    def write(self, data: object) -> int:
        written = bytes(data)  # type: ignore[call-overload]
        *lines, self._unfinished = (self._unfinished + written).split(b"\n")
        if len(self._unfinished) > _LONGEST_PRINTED_LINE:
            lines, self._unfinished = [*lines, self._unfinished], b""
        for line in filter(None, lines):
            text = line.decode("utf-8", "replace")
            self._handler.handle(logging.LogRecord(self._name, logging.INFO, "", 0, text, None, None))
        return len(written)
