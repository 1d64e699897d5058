"""What a callback prints or logs, as lines of its node's log.

Callbacks share the process with the host and with each other, so nothing can be redirected for a while. The standard
streams and `logging` get a switch instead, which follows a context variable and changes nothing outside a callback.
"""

import asyncio
import contextlib
import contextvars
import functools
import logging
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TextIO

from wirework.workers.output import MAX_BYTES, MAX_LINES

_FORMAT = logging.Formatter()


class _Sink:
    """Takes text from any thread, and logs whole lines on the event loop, in order."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self.level = logging.INFO
        self._log = log
        self._loop = asyncio.get_running_loop()
        # Whoever shows the log may print it, which must not come back here.
        self._outside = contextvars.copy_context()
        self._lock = threading.RLock()
        self._lines: deque[str] = deque()
        self._unfinished: list[str] = []
        self._lines_left, self._room = MAX_LINES, MAX_BYTES
        self._is_open = True

    def write(self, text: str) -> None:
        with self._lock:
            if not self._is_open:
                return
            was_empty = not self._lines
            self._take(text)
            if was_empty and self._lines:
                self._loop.call_soon_threadsafe(self._drain, context=self._outside)

    def write_record(self, text: str) -> None:
        with self._lock:
            self.write(f"\n{text}\n" if self._unfinished else f"{text}\n")

    def close(self) -> None:
        with self._lock:
            self._end_line()
            self._is_open = False
        self._drain()

    def _take(self, text: str) -> None:
        self._room -= len(text)
        self._lines_left -= text.count("\n")
        if self._room < 0 or self._lines_left < 0:
            self._is_open = False
            self._unfinished.clear()
            self._lines.append("The rest of the output is left out: the callback printed too much.")
            return
        *whole, rest = text.split("\n")
        for line in whole:
            self._unfinished.append(line)
            self._end_line()
        if rest:
            self._unfinished.append(rest)

    def _end_line(self) -> None:
        line = "".join(self._unfinished).rstrip("\r")
        self._unfinished.clear()
        if line.strip():
            self._lines.append(line)

    def _drain(self) -> None:
        with self._lock:
            lines, self._lines = self._lines, deque()
        for line in lines:
            self._log(line)


_sink: contextvars.ContextVar[_Sink | None] = contextvars.ContextVar("callback_output", default=None)
_switching = threading.Lock()


@contextlib.contextmanager
def captured(log: Callable[[str], None]) -> Iterator[None]:
    """Send this task's output, and that of the tasks and threads that inherit its context, to `log`."""
    with _switching:
        _switch_logging()
        # Each time, since a host may have put other streams there meanwhile.
        for name in ("stdout", "stderr"):
            if not isinstance(stream := getattr(sys, name), _Stream):
                setattr(sys, name, _Stream(stream))
    sink = _Sink(log)
    token = _sink.set(sink)
    try:
        yield
    finally:
        _sink.reset(token)
        sink.close()


class _Stream:
    def __init__(self, host: TextIO | None) -> None:
        self._host = host

    def write(self, text: str) -> int:
        if (sink := _sink.get()) is not None:
            sink.write(text)
        elif self._host is not None:
            return self._host.write(text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if _sink.get() is None and self._host is not None:
            self._host.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._host, name)


@functools.cache
def _switch_logging() -> None:
    """A handler would not do: it sees INFO only if the root's level is lowered, and that is the host's to choose."""
    is_enabled, call_handlers, configure = logging.Logger.isEnabledFor, logging.Logger.callHandlers, logging.basicConfig

    def switched_is_enabled(logger: logging.Logger, level: int) -> bool:
        if (sink := _sink.get()) is None:
            return is_enabled(logger, level)
        return level >= next((own.level for own in _below_root(logger) if own.level), sink.level)

    def switched_call_handlers(logger: logging.Logger, record: logging.LogRecord) -> None:
        if (sink := _sink.get()) is None:
            return call_handlers(logger, record)
        sink.write_record(_FORMAT.format(record))
        # A handler on a named logger, such as an audit file, still gets it. One on the console would show it twice.
        for handler in (handler for own in _below_root(logger) for handler in own.handlers):
            if record.levelno >= handler.level and not isinstance(getattr(handler, "stream", None), _Stream):
                handler.handle(record)
        return None

    @functools.wraps(configure)
    def switched_configure(**options: Any) -> None:
        if (sink := _sink.get()) is None:
            configure(**options)
        elif (level := options.get("level")) is not None:
            sink.level = logging.getLevelNamesMapping()[level] if isinstance(level, str) else level

    logging.Logger.isEnabledFor = switched_is_enabled  # type: ignore[method-assign, assignment]
    logging.Logger.callHandlers = switched_call_handlers  # type: ignore[method-assign, assignment]
    logging.basicConfig = switched_configure


def _below_root(logger: logging.Logger) -> Iterator[logging.Logger]:
    while logger.parent is not None:
        yield logger
        logger = logger.parent
