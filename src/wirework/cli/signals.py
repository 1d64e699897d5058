"""Ctrl-C, SIGTERM and leaving."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

from wirework.cli import status

# Wrappers such as `timeout` deliver one signal twice, which is not a person insisting.
_ECHO_SECONDS = 0.5
_GRACE_SECONDS = 3


class Terminated(KeyboardInterrupt):
    """SIGTERM outside a turn. It unwinds like Ctrl-C, but also ends a chat."""


def raise_terminated(number: int, frame: FrameType | None) -> NoReturn:
    raise Terminated


@contextmanager
def cancel_on_signal(cancel: Callable[[], object], tidy: Callable[[], object]) -> Iterator[list[int]]:
    """The first signal calls `cancel`; a later one calls `tidy` and ends the process. Yields the signals received."""
    received: list[int] = []
    first_at = 0.0

    def handle(number: int, frame: FrameType | None) -> None:
        nonlocal first_at
        received.append(number)
        if len(received) == 1:
            first_at = time.monotonic()
            cancel()
        elif time.monotonic() - first_at > _ECHO_SECONDS:
            leave_soon(status.FAILED)  # in case tidying needs a lock that the interrupted code holds
            try:
                tidy()
            finally:
                os._exit(status.FAILED)

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def leave_soon(exit_status: int) -> None:
    """Bound the wait at exit: Python would otherwise wait for a cancelled node's thread, which nothing can stop."""
    timer = threading.Timer(_GRACE_SECONDS, os._exit, [exit_status])
    timer.daemon = True
    timer.start()
