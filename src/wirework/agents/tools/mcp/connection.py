"""One connection. A task of its own opens and closes it, as the SDK's cancel scopes require; any task may use it."""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import anyio
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from pydantic import ValidationError

from wirework.agents.tools.mcp.link import Link
from wirework.agents.tools.mcp.listing import Listing
from wirework.agents.tools.mcp.local import LocalLink
from wirework.agents.tools.mcp.remote import RemoteLink
from wirework.agents.tools.mcp.results import value_of
from wirework.agents.tools.mcp.servers import FoundDead, LocalServer, Server, mcp_error
from wirework.core.errors import NodeError, OutcomeUnknown

PROBE_SECONDS = 2.0
_CLOSE_SECONDS = 2.0
_CLIENT = types.Implementation(name="wirework", version=version("wirework"))

# With no handler at all, Python would print the SDK's tracebacks on the terminal. Its session logs as "client".
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class Connection:
    def __init__(self, server: Server, on_stuck: Callable[["Connection"], None]) -> None:
        self.server = server
        self._on_stuck = on_stuck
        self.link: Link = LocalLink(server) if isinstance(server, LocalServer) else RemoteLink(server)
        self._listing = Listing(server)
        self._client: Client | None = None
        self._failure: BaseException = ConnectionClosedError(types.CONNECTION_CLOSED, "Connection closed")
        self._is_broken = False
        self._settled = asyncio.Event()
        self._closing = asyncio.Event()
        self._scope = anyio.CancelScope()
        self._probe: asyncio.Task[None] | None = None
        # A context of its own, or it would keep the first run's alive.
        self.task = asyncio.create_task(self._live(), context=contextvars.Context())
        self.task.add_done_callback(lambda _: self._settled.set())

    @property
    def is_starting(self) -> bool:
        return not self._settled.is_set()

    @property
    def is_usable(self) -> bool:
        return not (self._is_broken or self.task.done() or self.link.is_gone())

    async def list_tools(self) -> list[types.Tool]:
        client = await self._ready()
        try:
            return await self._listing.get(client)
        except asyncio.CancelledError:
            self._doubt(client)
            raise
        except ConnectionClosedError as error:
            self._is_broken = True
            raise FoundDead(await self.link.explain(error)) from None
        except (MCPError, ValidationError) as error:
            remedy = "Check that it offers tools, and is up to date."
            raise mcp_error(f"{self.server} could not list its tools: {_reason(error)}. {remedy}") from None

    async def prepare(self) -> None:
        """Wait until it can take a call. A new one lists its tools, since their schemas say which headers to send."""
        await (self._ready() if self._listing.was_read else self.list_tools())

    async def call(self, name: str, arguments: dict[str, Any]) -> Any:
        client = await self._ready()
        try:
            return value_of(await client.call_tool(name, arguments))
        except asyncio.CancelledError:
            # The SDK has told the server.
            self._doubt(client)
            raise
        except (MCPError, ValidationError, RuntimeError) as error:
            if isinstance(error, MCPError) and _is_cut_off(error):
                raise await self._cut_off(error) from None
            self._listing.forget()
            raise mcp_error(f'{self.server} failed in "{name}": {_reason(error)}.') from None

    def close(self) -> None:
        """Ask it to end. `task` is done once it has."""
        if self.is_starting or self._is_broken:
            self._cut()
        elif not self._closing.is_set():
            timer = asyncio.get_running_loop().call_later(_CLOSE_SECONDS, self._cut)
            self.task.add_done_callback(lambda _: timer.cancel())
        self._closing.set()

    def _cut(self) -> None:
        self.link.cut()
        self._scope.cancel()

    async def _live(self) -> None:
        try:
            with self._scope:
                if not self._closing.is_set():
                    await self._serve()
        except Exception as error:
            self._failure = _first_cause(error)
        finally:
            self._client = None

    async def _serve(self) -> None:
        client = Client(
            self.link.transport(),
            client_info=_CLIENT,
            message_handler=self._hear,
            cache=None,
            # The tool has run by then, and the model is better served by its result than by a complaint.
            validate_tool_results=False,
        )
        async with client, anyio.create_task_group() as group:
            group.start_soon(self._listing.follow_changes, client)
            self._client = client
            self._settled.set()
            await self._closing.wait()
            group.cancel_scope.cancel()

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._listing.forget()
        elif isinstance(message, ValidationError):
            # Such as a stray print, on the output that is meant for the protocol.
            self.link.note(str(message.errors()[0]["input"]))

    async def _ready(self) -> Client:
        was_starting = self.is_starting
        await self._settled.wait()
        if self._probe is not None and not self._probe.done():
            await asyncio.wait([self._probe])
        if self._client is not None and self.is_usable:
            return self._client
        failure = await self.link.explain(self._failure)
        raise NodeError(failure.code, failure.message) if was_starting else FoundDead(failure)

    async def _cut_off(self, error: MCPError) -> Exception:
        fate = self.link.fate(error)
        self._is_broken = self._is_broken or fate != "refused"
        failure = await self.link.explain(error)
        if fate == "unknown":
            return OutcomeUnknown(failure.message)
        return FoundDead(failure) if fate == "unsent" else failure

    def _doubt(self, client: Client) -> None:
        """After an abandoned request, the server gets no more work until it has shown that it still answers."""
        if self.is_usable and (self._probe is None or self._probe.done()):
            self._probe = asyncio.create_task(self._ask_for_life(client), context=contextvars.Context())

    async def _ask_for_life(self, client: Client) -> None:
        # Of the requests that change nothing, this one alone is in every revision.
        is_alive = False
        with contextlib.suppress(Exception):
            await asyncio.wait_for(client.list_tools(), PROBE_SECONDS)
            is_alive = True
        if not is_alive:
            self._is_broken = True
            self._on_stuck(self)


def _is_cut_off(error: MCPError) -> bool:
    # A server that shuts down sends the second for the calls that it drops. Its code alone is in general use.
    is_dropped = error.code == types.CONNECTION_CLOSED and error.message.startswith(("Connection closed", "SSE stream"))
    return isinstance(error, ConnectionClosedError) or is_dropped


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _reason(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return str(error).rstrip(".")
    first = error.errors()[0]
    return f"its answer is malformed at {'.'.join(map(str, first['loc']))} ({first['msg']})"
