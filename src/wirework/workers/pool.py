"""Warm Python processes for users' code, shared by every event loop of this process.

Each worker has a thread that does the blocking, so a worker outlives the loop that first asked for it.
"""

import asyncio
import atexit
import contextlib
import os
import queue
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from wirework.core.errors import NodeError
from wirework.sdk.context import Context
from wirework.sdk.services import services_of
from wirework.workers import protocol
from wirework.workers.process import WorkerKilled, WorkerProcess

Home = tuple[Path, dict[str, str]]
"""A project and its environment. A worker serves only one, as libraries keep what they read from it."""


class _Call:
    def __init__(self, home: Home, request: bytes, log: Callable[[str], None]) -> None:
        self.home = home
        self.request = request
        self.worker: _Worker | None = None
        self._loop = asyncio.get_running_loop()
        self.reply: asyncio.Future[dict[str, Any]] = self._loop.create_future()
        self._log = log

    def log(self, line: str) -> None:
        self._on_loop(self._log, line)

    def answer(self, reply: dict[str, Any]) -> None:
        self._on_loop(self.reply.set_result, reply)

    def _on_loop(self, action: Callable[[Any], None], argument: Any) -> None:
        # The loop is closed if its turn was cancelled.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(lambda: None if self.reply.done() else action(argument))


class _Worker:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.inbox: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self.process: WorkerProcess | None = None
        self.is_stopped = False

    def run(self, call: _Call) -> dict[str, Any]:
        try:
            if self.process is not None and not self.process.is_alive:
                self.process.close()
                self.process = None
            if self.process is None:
                self.process = WorkerProcess(*self.home)
            if self.is_stopped:
                self.process.kill()
            return self.process.exchange(call.request, call.log)
        except NodeError as error:
            return {"code": error.code, "message": error.message, "killed": isinstance(error, WorkerKilled)}
        except Exception as error:
            return {"code": "node-failed", "message": f"The code's process could not be used: {error!r}"}

    def stop(self) -> None:
        self.is_stopped = True
        self.inbox.put(None)
        if (process := self.process) is not None:
            process.kill()


class WorkerPool:
    """At most `size` processes; further calls wait their turn."""

    def __init__(self, size: int = 64, idle_seconds: float = 60) -> None:
        self._size = size
        self._idle_seconds = idle_seconds
        self.start_empty()

    def start_empty(self) -> None:
        """Forget every worker without ending it."""
        self._lock = threading.Lock()
        self._threads: dict[_Worker, threading.Thread] = {}
        self._idle: list[_Worker] = []
        self._waiting: deque[_Call] = deque()

    async def call(
        self,
        operation: str,
        arguments: Mapping[str, Any],
        *,
        root: Path,
        environment: Mapping[str, str],
        log: Callable[[str], None],
    ) -> Any:
        """The result of one of `child.operations`, or a `NodeError`. Cancelling kills the worker and its children."""
        request = protocol.encode({"operation": operation, "arguments": arguments})
        call = _Call((root.resolve(), dict(environment)), request, log)
        with self._lock:
            self._waiting.append(call)
            self._dispatch()
        try:
            reply = await call.reply
        except asyncio.CancelledError:
            self._abandon(call)
            raise
        if "value" not in reply:
            raise (WorkerKilled if reply.get("killed") else NodeError)(reply["code"], reply["message"])
        return reply["value"]

    def close(self) -> None:
        """End every worker, and wait until they are gone."""
        with self._lock:
            threads = dict(self._threads)
            self._idle.clear()
            while self._waiting:
                self._waiting.pop().answer({"code": "node-failed", "message": "The program is shutting down."})
            for worker in threads:
                worker.stop()
        for thread in threads.values():
            thread.join(timeout=5)

    def _abandon(self, call: _Call) -> None:
        with self._lock:
            if call.worker is not None:
                call.worker.stop()
            elif call in self._waiting:
                self._waiting.remove(call)

    def _dispatch(self) -> None:
        """Hand waiting calls to workers, oldest first. The lock is held."""
        while self._waiting and (worker := self._worker_for(self._waiting[0].home)):
            call = self._waiting.popleft()
            call.worker = worker
            worker.inbox.put(call)

    def _worker_for(self, home: Home) -> _Worker | None:
        # The most recent one, so that the others grow idle and are reaped.
        if worker := next((idle for idle in reversed(self._idle) if idle.home == home), None):
            self._idle.remove(worker)
            return worker
        if len(self._threads) < self._size:
            worker = _Worker(home)
            thread = threading.Thread(target=self._serve, args=[worker], name="wirework-worker", daemon=True)
            thread.start()
            self._threads[worker] = thread
            return worker
        if self._idle:
            self._idle.pop(0).stop()
        return None

    def _serve(self, worker: _Worker) -> None:
        try:
            while self._serve_one(worker):
                pass
        finally:
            if worker.process is not None:
                worker.process.close()
            with self._lock:
                del self._threads[worker]
                self._dispatch()

    def _serve_one(self, worker: _Worker) -> bool:
        """Whether the worker goes on."""
        try:
            call = worker.inbox.get(timeout=self._idle_seconds)
        except queue.Empty:
            with self._lock:
                if was_idle := worker in self._idle:
                    self._idle.remove(worker)
            return not was_idle
        if call is None:
            return False
        reply = worker.run(call)
        with self._lock:
            call.worker = None
            if goes_on := bool(reply.get("reusable")) and not worker.is_stopped:
                self._idle.append(worker)
                self._dispatch()
        call.answer(reply)
        return goes_on


_shared = WorkerPool()
atexit.register(_shared.close)
if sys.platform != "win32":
    # A forked copy of this process has none of the threads, and the workers are not its own.
    os.register_at_fork(after_in_child=_shared.start_empty)


async def call_worker(context: Context, operation: str, **arguments: Any) -> Any:
    """Run an operation in a worker of the node's project. What it prints becomes the node's log."""
    services = services_of(context)
    return await _shared.call(
        operation, arguments, root=services.root, environment=services.environment(), log=context.log
    )
