"""Running users' blocking functions without stopping the event loop."""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


async def in_daemon_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but work that never ends neither fills a pool nor keeps the program from exiting."""
    loop = asyncio.get_running_loop()
    done: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

    def settle(outcome: tuple[Any, BaseException | None]) -> None:
        if not done.done():
            done.set_result(outcome)

    def run() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = work(), None
        except BaseException as error:
            outcome = None, error
        # The loop is closed if the turn ended without waiting.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(settle, outcome)

    threading.Thread(target=contextvars.copy_context().run, args=[run], name="wirework-node", daemon=True).start()
    value, failure = await done
    if failure is not None:
        raise failure
    return value  # type: ignore[no-any-return]


class ThreadContext:
    """A node's context for use in another thread: whatever reports something is handed to the event loop."""

    _REPORTS = frozenset({"log", "progress", "stream", "reset_stream", "add_usage"})

    def __init__(self, context: object) -> None:
        self._context = context
        self._loop = asyncio.get_running_loop()
        self.is_open = True
        """False once the attempt is over, after which an abandoned thread reports nothing."""

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._context, name)
        if name not in self._REPORTS:
            return member

        def report(*args: Any, **kwargs: Any) -> None:
            with contextlib.suppress(RuntimeError):
                self._loop.call_soon_threadsafe(lambda: self.is_open and member(*args, **kwargs))

        return report
