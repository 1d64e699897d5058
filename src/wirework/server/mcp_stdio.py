"""The flows as MCP tools, for a client that has started this process."""

import asyncio
import contextlib
import json
import os
import signal
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, cast

import anyio.to_thread
from mcp.server.stdio import stdio_server

from wirework.runtime.service import Service
from wirework.server.mcp_tools import flow_server

# A client waits about two seconds between closing our input and ending the process.
_LAST_ANSWERS_SECONDS = 1.0


class Wire:
    """Takes standard input for itself, so that no node or child process can read the client's messages."""

    def __init__(self, write: Callable[[str], None]) -> None:
        # Never closed, since a thread may still be waiting on it at exit.
        self._input = os.fdopen(os.dup(0), "rb", closefd=False)
        with Path(os.devnull).open("rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._write = write
        self._unanswered: set[str] = set()

    async def __aiter__(self) -> AsyncIterator[str]:
        while line := await anyio.to_thread.run_sync(self._input.readline, abandon_on_cancel=True):
            if text := line.decode("utf-8-sig", "replace").strip():
                if "method" in (message := _parsed(text)) and "id" in message:
                    self._unanswered.add(repr(message["id"]))
                yield text
        with anyio.move_on_after(_LAST_ANSWERS_SECONDS):
            while self._unanswered:
                await anyio.sleep(0.01)

    async def write(self, text: str) -> None:
        await anyio.to_thread.run_sync(self._write, text)
        self._unanswered.discard(repr(_parsed(text).get("id")))

    async def flush(self) -> None:
        """Each write is flushed."""


def _parsed(text: str) -> dict[str, Any]:
    """The library tells the client what is wrong with a line."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(message := json.loads(text), dict):
            return message
    return {}


async def serve_stdio(service: Service, wire: Wire) -> None:
    """Until the input ends or a signal comes. Calls that are still under way are then cancelled."""
    server = flow_server(service)
    await service.start(resume=False)
    try:
        with anyio.CancelScope() as scope:
            for number in (signal.SIGINT, signal.SIGTERM):
                with contextlib.suppress(NotImplementedError):
                    asyncio.get_running_loop().add_signal_handler(number, scope.cancel)
            stream = cast("anyio.AsyncFile[str]", wire)
            async with stdio_server(stream, stream) as (reading, writing):
                await server.run(reading, writing, server.create_initialization_options())
    finally:
        await service.stop(_LAST_ANSWERS_SECONDS)
