"""A server that runs as our own process, over stdio."""

import asyncio
import contextlib
import errno
import os
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import anyio
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.shared.exceptions import ConnectionClosedError

from wirework.agents.tools.mcp import keeper
from wirework.agents.tools.mcp.link import Fate
from wirework.agents.tools.mcp.output import ErrorOutput
from wirework.agents.tools.mcp.servers import LocalServer, mcp_error
from wirework.core.errors import NodeError

_LAST_WORDS_SECONDS = 1.0
_KEEPER_SECONDS = 2.5
_TRY_IT = 'Run it in the project\'s folder to see why. It gets few variables but those in "env".'


class LocalLink:
    def __init__(self, server: LocalServer) -> None:
        self._server = server
        self._output = ErrorOutput()

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        server = self._server
        words = [server.command, *server.args]
        if sys.platform == "win32":
            # The SDK's job object does the keeper's work there, and the event loop cannot watch a pipe.
            errors = Path(os.devnull).open("w")  # noqa: SIM115
        else:
            words, errors = [sys.executable, "-I", "-S", keeper.__file__, *words], self._output.open()
        parameters = StdioServerParameters(command=words[0], args=words[1:], env=dict(server.env), cwd=server.folder)
        try:
            async with stdio_client(parameters, errors) as streams:
                errors.close()
                yield streams
        finally:
            errors.close()
            self._output.close()
            await self._keeper_ended()

    async def _keeper_ended(self) -> None:
        """The SDK waits for its process too, but not if the event loop ends while it does."""
        if pid := self._output.reports.get("pid"):
            with anyio.move_on_after(_KEEPER_SECONDS, shield=True), contextlib.suppress(OSError):
                while True:
                    os.kill(pid, 0)
                    await anyio.sleep(0.01)

    def is_gone(self) -> bool:
        self._output.read()
        return "exit" in self._output.reports or self._output.ended.is_set()

    def cut(self) -> None:
        # The keeper sees its pipe break.
        self._output.close()

    def note(self, line: str) -> None:
        self._output.add(line)

    def take_log(self) -> list[str]:
        return self._output.take()

    def fate(self, error: BaseException) -> Fate:
        return "unknown"

    async def explain(self, error: BaseException) -> NodeError:
        if isinstance(error, OSError) and error.errno:
            return self._cannot_start(error.errno)
        if not isinstance(error, ConnectionClosedError):
            return self._error(f"did not answer as MCP requires: {error}. Check that it is up to date.")
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._output.ended.wait(), _LAST_WORDS_SECONDS)
        match self._output.reports:
            case {"errno": number}:
                return self._cannot_start(number)
            case {"exit": status}:
                ending = f"exited with status {status}" if status >= 0 else f"was ended by signal {-status}"
                return self._error(f"{ending} before it answered. {_TRY_IT}")
        return self._error(f"closed its output before it answered. {_TRY_IT}")

    def explain_silence(self, seconds: float) -> NodeError:
        return self._error(
            f"did not answer within {seconds:g} s. Check that the command serves MCP over stdio, "
            'or raise the node\'s "timeout" if it is slow to start.'
        )

    def _cannot_start(self, number: int) -> NodeError:
        if number != errno.ENOENT:
            remedy = 'To run a script, make its interpreter the "command" and put the script in "args".'
            return self._error(f"could not be started: {os.strerror(number)}. {remedy}")
        if " " in self._server.command:
            return self._error('was not found. "command" is the program alone: put its arguments in "args".')
        return self._error('was not found. Install it, or give its whole path in "command".')

    def _error(self, text: str) -> NodeError:
        self._output.read()
        said = "\n".join(self._output.last_words)
        return mcp_error(f"{self._server} {text}" + (f" It wrote:\n{said}" if said else ""))
