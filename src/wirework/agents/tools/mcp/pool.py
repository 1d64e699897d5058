"""Connections that last across turns, and are shared by the runs of one event loop."""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

from wirework.agents.tools.mcp.servers import Server
from wirework.core.loop_local import LoopLocal
from wirework.models.imports import import_off_loop

if TYPE_CHECKING:
    from wirework.agents.tools.mcp.connection import Connection

IDLE_SECONDS = 300.0
MOST_IDLE = 32
"""A URL or header from run data could otherwise open a connection for each user."""
_EXIT_SECONDS = 4.0


class Pool:
    def __init__(self) -> None:
        self._current: dict[Server, Connection] = {}
        self._users: dict[Connection, int] = {}
        """Every connection that has not ended, the replaced ones too."""
        self._idle: dict[Connection, asyncio.TimerHandle] = {}

    @contextlib.asynccontextmanager
    async def use(self, server: Server) -> AsyncIterator["Connection"]:
        module = await import_off_loop("wirework.agents.tools.mcp.connection")
        connection = self._current.get(server)
        if connection is not None and not connection.is_usable:
            self._retire(connection)
        if server not in self._current:
            self._add(module.Connection(server, self._retire))
        connection = self._current[server]
        self._users[connection] += 1
        self._wake(connection)
        try:
            yield connection
        finally:
            self._release(connection)

    async def close(self) -> None:
        tasks = [connection.task for connection in self._users]
        for connection in self._users:
            connection.close()
        if tasks:
            await asyncio.wait(tasks, timeout=_EXIT_SECONDS)
        for task in tasks:
            task.cancel()

    def _add(self, connection: "Connection") -> None:
        def forget(_: object) -> None:
            self._retire(connection)
            del self._users[connection]

        self._current[connection.server] = connection
        self._users[connection] = 0
        connection.task.add_done_callback(forget)

    def _release(self, connection: "Connection") -> None:
        if connection not in self._users:
            return
        self._users[connection] -= 1
        if self._users[connection]:
            return
        if connection.is_starting or not connection.is_usable or self._current.get(connection.server) is not connection:
            self._retire(connection)
            return
        loop = asyncio.get_running_loop()
        self._idle[connection] = loop.call_later(IDLE_SECONDS, self._retire, connection, context=contextvars.Context())
        if len(self._idle) > MOST_IDLE:
            self._retire(next(iter(self._idle)))

    def _wake(self, connection: "Connection") -> None:
        if timer := self._idle.pop(connection, None):
            timer.cancel()

    def _retire(self, connection: "Connection") -> None:
        """It gets no new work, and closes when the calls that it has are over."""
        self._wake(connection)
        if self._current.get(connection.server) is connection:
            del self._current[connection.server]
        if not self._users.get(connection):
            connection.close()


POOL = LoopLocal(Pool, Pool.close)
