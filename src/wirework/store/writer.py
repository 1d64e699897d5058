"""Group commit: one thread writes for all the runs that this process holds."""

import asyncio
import contextlib
import logging
import threading
import time
from collections.abc import Callable

from wirework.core.errors import NodeError, StoreError
from wirework.store import failures
from wirework.store.database import Database
from wirework.store.flush import Flush, Write, let_go_of_dropped
from wirework.store.holding import Holding
from wirework.store.presence import Presence

TICK_SECONDS = 0.05
"""How often entries that nobody waits for are written, and cancels and sessions' lines are looked at."""
_IDLE_SECONDS = 5
_REST_SECONDS = 1

logger = logging.getLogger("wirework")

Waiters = dict[Holding, list["asyncio.Future[None]"]]
Calls = list[tuple[Holding, Callable[[], None]]]
"""What to call on the runs' event loops."""


class Writer:
    def __init__(self, database: Database, presence: Presence) -> None:
        self._database = database
        self._presence = presence
        self.listeners: list[Callable[[list[str]], None]] = []
        """Told in the writer's thread, after each commit, which runs it has changed."""
        self._changed = threading.Condition()
        self._held: dict[Holding, None] = {}
        self._waiters: Waiters = {}
        self._unwritten: set[str] = set()
        self._thread: threading.Thread | None = None
        self._next_tick = 0.0
        self._is_closed = False

    def hold(self, holding: Holding) -> None:
        with self._changed:
            if self._is_closed:
                raise self._closed()
            if holding.admission is not None:
                self._unwritten.add(holding.info.run_id)
            if not self._held:
                self._next_tick = time.monotonic() + TICK_SECONDS
                self._changed.notify()
            self._held[holding] = None
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="wirework-journal", daemon=True)
                self._thread.start()

    def is_unwritten(self, run_id: str) -> bool:
        return run_id in self._unwritten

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

    def _closed(self) -> StoreError:
        place = self._database.place
        return failures.removed(place) if self._database.is_gone else StoreError(f"The run database {place} is closed.")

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
                if self._held or self._presence.dropped:
                    if (wait := self._next_tick - time.monotonic()) <= 0:
                        break
                    self._changed.wait(wait)
                elif not self._changed.wait(_IDLE_SECONDS) and not self._held:
                    self._thread = None
                    return None
            if self._is_closed and not self._waiters:
                _call_on_loops(self._fail(list(self._held), self._closed()))
                self._thread = None
                return None
            waiters, self._waiters = self._waiters, {}
            due = [holding for holding in waiters if holding in self._held]
            if time.monotonic() >= self._next_tick:
                self._next_tick = time.monotonic() + TICK_SECONDS
                due = list(self._held)
            return due, waiters, [holding for holding in self._held if holding.is_queued]

    def _write(self, holdings: list[Holding], queued: list[Holding]) -> Calls:
        calls: Calls = []
        writes = []
        for holding in holdings:
            try:
                writes.append(Write.take(holding))
            except Exception as error:
                calls += self._drop([holding], error)
        return calls + self._write_together(writes, queued)

    def _write_together(self, writes: list[Write], queued: list[Holding]) -> Calls:
        holdings, began = [write.holding for write in writes], time.time()
        try:
            flush = self._look(writes, queued) or self._commit(writes, queued)
        except StoreError as failure:
            self._next_tick = time.monotonic() + _REST_SECONDS
            # A run that had nothing to write has lost nothing, unless the failure will not pass.
            is_lasting = isinstance(failure, failures.Unfit) or self._database.is_gone
            return self._drop([write.holding for write in writes if is_lasting or not write.is_empty], failure)
        except Exception as error:
            if len(writes) <= 1:
                return self._drop(holdings, error)
            # It is the fault of one run, which must not stop the others.
            return [call for write in writes for call in self._write_together([write], [])]
        for holding in holdings:
            holding.confirmed_at = began
        return self._conclude(holdings, flush)

    def _look(self, writes: list[Write], queued: list[Holding]) -> Flush | None:
        """Most ticks only look for cancels and sessions' turns, which takes no lock. None if there is more to do."""
        if self._presence.dropped or not all(write.is_empty for write in writes):
            return None
        with self._database.reading() as connection:
            flush = Flush(connection, self._presence)
            flush.write(writes)
            return None if flush.first_in_line(queued) else flush

    def _commit(self, writes: list[Write], queued: list[Holding]) -> Flush:
        self._presence.announce()
        with self._database.writing() as connection:
            let_go_of_dropped(connection, self._presence)
            flush = Flush(connection, self._presence)
            flush.write(writes)
            flush.admit(queued)
        self._presence.dropped = frozenset()
        for listener in self.listeners:
            listener([write.holding.info.run_id for write in writes if not write.is_empty])
        return flush

    def _conclude(self, holdings: list[Holding], flush: Flush) -> Calls:
        for holding in holdings:
            holding.admission = None
            self._unwritten.discard(holding.info.run_id)
        for holding in flush.admitted:
            holding.is_queued = False
        for holding in flush.cancelled:
            holding.is_cancelled = True
        self._let_go(flush.released)
        taken = StoreError("The run was taken over by another process, or deleted, so this one has stopped it.")
        return [
            *self._fail(flush.lost, taken),
            *((holding, holding.stop) for holding in flush.cancelled),
            *((holding, holding.has_its_turn.set) for holding in flush.admitted),
        ]

    def _drop(self, holdings: list[Holding], error: Exception) -> Calls:
        if not isinstance(error, StoreError | NodeError):
            logger.error("The journal could not be written", exc_info=error)
        self._presence.dropped |= {(holding.info.run_id, holding.fence) for holding in holdings}
        return self._fail(holdings, failures.explain(error, self._database.place))

    def _fail(self, holdings: list[Holding], failure: StoreError) -> Calls:
        """A journal with a gap would be wrong, so nothing more is written for these."""
        for holding in holdings:
            holding.failure = failure
        self._let_go(holdings)
        return [(holding, holding.stop) for holding in holdings]

    def _let_go(self, holdings: list[Holding]) -> None:
        with self._changed:
            for holding in holdings:
                self._held.pop(holding, None)
                self._unwritten.discard(holding.info.run_id)


def _resolver(future: "asyncio.Future[None]") -> Callable[[], None]:
    return lambda: None if future.done() else future.set_result(None)


def _call_on_loops(calls: Calls) -> None:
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
