"""A run's events as an iterable."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator

from wirework.core.json_object import JsonObject
from wirework.engine.events import Event
from wirework.runtime import background
from wirework.runtime.active_run import ActiveRun
from wirework.runtime.result import Result


class EventStream:
    """Read it with `for` or `async for`. The run starts when reading does, and is cancelled if reading stops early."""

    def __init__(self, start: Callable[[], Awaitable[ActiveRun]]) -> None:
        self.result: Result | None = None
        """Set when the last event has come."""
        self._start: Callable[[], Awaitable[ActiveRun]] | None = start
        self._active: ActiveRun | None = None
        self._is_cancelled = False

    def cancel(self) -> None:
        """The stream goes on to its end, which says `cancelled`. Safe from any thread."""
        self._is_cancelled = True
        if self._active is not None and not self._active.task.done():
            self._active.task.get_loop().call_soon_threadsafe(self._active.cancel)

    async def __aiter__(self) -> AsyncGenerator[JsonObject, None]:
        start, self._start = self._start, None
        if start is None:
            raise RuntimeError("A stream can be read once. Call stream() again for another turn.")
        active = self._active = await start()
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        active.listeners.append(events.put_nowait)
        active.task.add_done_callback(lambda _: events.put_nowait(None))
        if self._is_cancelled:
            active.cancel()
        try:
            while (event := await events.get()) is not None:
                if event.type == "run_finished":
                    self.result = await active.task
                yield event.shown(active.info.run_id, active.services.masker)
            await active.task
        finally:
            if not active.task.done():
                active.cancel()
                await asyncio.wait([active.task])

    def __iter__(self) -> Iterator[JsonObject]:
        events = self.__aiter__()

        async def following() -> JsonObject | None:
            return await anext(events, None)

        async def close() -> None:
            if not events.ag_running:  # type: ignore[attr-defined]
                await events.aclose()

        try:
            while (event := background.wait_for(following())) is not None:
                yield event
        finally:
            if self.result is None and not sys.is_finalizing():
                background.wait_for(close())
