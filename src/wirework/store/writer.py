"""Group commit: one thread writes for all the runs that this process holds."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable

from sqlalchemy import update

from wirework.core.errors import StoreError
from wirework.store import failures
from wirework.store.database import Database
from wirework.store.flush import Flush, Write
from wirework.store.holding import Holding
from wirework.store.presence import Presence
from wirework.store.schema import runs

TICK_SECONDS = 0.05
"""How often entries that nobody waits for are written, and cancels and sessions' lines are looked at."""
_IDLE_SECONDS = 5

logger = logging.getLogger("wirework")

Waiters = dict[Holding, list["asyncio.Future[None]"]]


class Writer:
    def __init__(self, database: Database, presence: Presence) -> None:
        self._database = database
        self._presence = presence
        self._changed = threading.Condition()
        self._held: dict[Holding, None] = {}
        self._waiters: Waiters = {}
        self._dropped: list[tuple[str, int]] = []
        """Runs that could not be written, and that the database still says we hold."""
        self._thread: threading.Thread | None = None
        self._next_tick = 0.0
        self._is_closed = False

    def hold(self, holding: Holding) -> None:
        with self._changed:
            if not self._held:
                self._next_tick = time.monotonic() + TICK_SECONDS
                self._changed.notify()
            self._held[holding] = None
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="wirework-journal", daemon=True)
                self._thread.start()

    def flush(self, holding: Holding, done: "asyncio.Future[None]") -> None:
        with self._changed:
            if holding not in self._held:
                done.set_result(None)
                return
            self._waiters.setdefault(holding, []).append(done)
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closed, thread = True, self._thread
            self._changed.notify()
        if thread is not None:
            thread.join()

    def _work(self) -> None:
        while (due := self._next_due()) is not None:
            holdings, waiters, queued = due
            calls = self._write(holdings, queued)
            for holding, futures in waiters.items():
                calls += [(holding, _resolver(future)) for future in futures]
            _call_on_loops(calls)

    def _next_due(self) -> tuple[list[Holding], Waiters, list[Holding]] | None:
        with self._changed:
            while not self._waiters and not self._is_closed:
                if self._held or self._dropped:
                    if (wait := self._next_tick - time.monotonic()) <= 0:
                        break
                    self._changed.wait(wait)
                elif not self._changed.wait(_IDLE_SECONDS) and not self._held:
                    self._thread = None
                    return None
            if self._is_closed and not self._waiters:
                self._thread = None
                return None
            waiters, self._waiters = self._waiters, {}
            due = [holding for holding in waiters if holding in self._held]
            if time.monotonic() >= self._next_tick:
                self._next_tick = time.monotonic() + TICK_SECONDS
                due = list(self._held)
            return due, waiters, [holding for holding in self._held if holding.is_queued]

    def _write(self, holdings: list[Holding], queued: list[Holding]) -> list[tuple[Holding, Callable[[], None]]]:
        """Gives what to call on the runs' event loops."""
        try:
            self._presence.announce()
            writes = [Write.take(holding) for holding in holdings]
            with self._database.writing() as connection:
                for run_id, fence in self._dropped:
                    ours = runs.c.id == run_id, runs.c.fence == fence, runs.c.holder == self._presence.name
                    connection.execute(update(runs).where(*ours).values(status="interrupted", holder=None))
                flush = Flush(connection, self._presence)
                flush.write(writes)
                flush.admit(queued)
        except Exception as error:
            if not isinstance(error, StoreError):
                logger.exception("The journal could not be written")
            failure = error if isinstance(error, StoreError) else failures.explain(error, self._database.place)
            self._dropped += [(holding.info.run_id, holding.fence) for holding in holdings]
            return self._fail(holdings, failure)
        self._dropped = []
        return self._conclude(holdings, flush)

    def _conclude(self, holdings: list[Holding], flush: Flush) -> list[tuple[Holding, Callable[[], None]]]:
        for holding in holdings:
            holding.admission = None
        for holding in flush.admitted:
            holding.is_queued = False
        self._let_go(flush.released)
        taken = StoreError("The run was taken over by another process, or deleted, so this one has stopped it.")
        return [
            *self._fail(flush.lost, taken),
            *((holding, holding.on_stop) for holding in flush.cancelled),
            *((holding, holding.has_its_turn.set) for holding in flush.admitted),
        ]

    def _fail(self, holdings: list[Holding], failure: StoreError) -> list[tuple[Holding, Callable[[], None]]]:
        """A journal with a gap would be wrong, so nothing more is written for these."""
        for holding in holdings:
            holding.failure = failure
        self._let_go(holdings)
        return [(holding, holding.on_stop) for holding in holdings]

    def _let_go(self, holdings: list[Holding]) -> None:
        with self._changed:
            for holding in holdings:
                self._held.pop(holding, None)


def _resolver(future: "asyncio.Future[None]") -> Callable[[], None]:
    return lambda: None if future.done() else future.set_result(None)


def _call_on_loops(calls: list[tuple[Holding, Callable[[], None]]]) -> None:
    """Waking a loop is a system call, so each is woken once."""

    def call_all(functions: list[Callable[[], None]]) -> None:
        for function in functions:
            function()

    by_loop: dict[asyncio.AbstractEventLoop, list[Callable[[], None]]] = {}
    for holding, function in calls:
        by_loop.setdefault(holding.loop, []).append(function)
    for loop, functions in by_loop.items():
        # A loop that has closed has nobody left to tell.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(call_all, functions)
