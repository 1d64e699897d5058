"""Keeps runs and memories in the process, for as long as it lives."""

import asyncio
import threading
from collections import deque
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any

from wirework.core.values import copy_of
from wirework.engine.journal import MemoryJournal
from wirework.engine.storage import RunInfo, SessionKey
from wirework.engine.turn import HISTORY_TURNS, Outcome


class MemoryStore:
    """Safe to share between threads and event loops."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._memories: dict[tuple[SessionKey, str], deque[Any]] = {}
        self._queues: dict[SessionKey, list[Future[None]]] = {}

    async def begin(self, info: RunInfo) -> "_HeldInMemory":
        return _HeldInMemory(self, info.session_key)

    async def recall(self, session: SessionKey, owner: str, turns: int) -> list[Any]:
        with self._lock:
            entries = self._memories.get((session, owner), deque())
            return [copy_of(entries[index]) for index in range(-min(turns, len(entries)), 0)]

    def join_queue(self, session: SessionKey) -> Future[None]:
        ticket: Future[None] = Future()
        ticket.set_running_or_notify_cancel()
        with self._lock:
            queue = self._queues.setdefault(session, [])
            queue.append(ticket)
            if len(queue) == 1:
                ticket.set_result(None)
        return ticket

    def leave_queue(self, session: SessionKey, ticket: Future[None], memory: Mapping[str, Any]) -> None:
        with self._lock:
            for owner, entry in memory.items():
                self._memories.setdefault((session, owner), deque(maxlen=HISTORY_TURNS)).append(entry)
            queue = self._queues[session]
            queue.remove(ticket)
            if not queue:
                del self._queues[session]
            elif not queue[0].done():
                queue[0].set_result(None)


class _HeldInMemory:
    def __init__(self, store: MemoryStore, session: SessionKey | None) -> None:
        self.journal = MemoryJournal([])
        self._store = store
        self._place = None if session is None else (session, store.join_queue(session))

    async def wait_for_session(self) -> None:
        if self._place is not None and not self._place[1].done():
            await asyncio.wrap_future(self._place[1])

    async def finish(self, outcome: Outcome, memory: Mapping[str, Any]) -> None:
        if self._place is not None:
            self._store.leave_queue(*self._place, memory)
