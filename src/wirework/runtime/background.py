"""The event loop behind the blocking API. It lasts, so that connections and workers serve many turns."""

import asyncio
import atexit
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")

_SHUTDOWN_SECONDS = 10


class _Background:
    def __init__(self) -> None:
        self._started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
        self.process = os.getpid()
        self.thread = threading.Thread(target=lambda: asyncio.run(self._serve()), name="wirework", daemon=True)
        self.thread.start()
        self.loop, self._stopping = self._started.result()
        atexit.register(self._stop)

    async def _serve(self) -> None:
        stopping = asyncio.Event()
        self._started.set_result((asyncio.get_running_loop(), stopping))
        await stopping.wait()

    def _stop(self) -> None:
        if self.process == os.getpid():
            self.loop.call_soon_threadsafe(self._stopping.set)
            self.thread.join(_SHUTDOWN_SECONDS)


_lock = threading.Lock()
_background: _Background | None = None


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """Block until the work is done. Ctrl-C cancels it."""
    global _background
    with _lock:
        # A forked child has the object, but not the thread.
        if _background is None or _background.process != os.getpid():
            _background = _Background()
    if threading.current_thread() is _background.thread:
        work.close()
        raise RuntimeError("A blocking call inside an async node would wait for itself. Use `await flow.arun(…)`.")
    future = asyncio.run_coroutine_threadsafe(work, _background.loop)
    try:
        return future.result()
    finally:
        future.cancel()
