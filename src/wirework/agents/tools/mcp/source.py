"""An MCP server as a source of tools."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import astuple, dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from wirework.agents.tools.base import Tool, safe_name
from wirework.agents.tools.mcp.pool import POOL
from wirework.agents.tools.mcp.servers import FoundDead, Server, mcp_error
from wirework.core.problems import suggest
from wirework.sdk.outside import Call, through
from wirework.sdk.role_contexts import ClusterContext

if TYPE_CHECKING:
    from mcp.types import Tool as ListedTool

    from wirework.agents.tools.mcp.connection import Connection

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class McpTools:
    server: Server
    timeout: float | None
    include: Sequence[str] | None = None
    approval: bool = False
    repeatable: bool = False

    async def list_tools(self, context: ClusterContext) -> Sequence[Tool]:
        deadline = self._deadline()

        async def read(connection: "Connection") -> "list[ListedTool]":
            return await self._before(deadline, connection, connection.list_tools())

        async def declarations() -> list[dict[str, Any]]:
            return [_declaration(listed) for listed in self._included(await self._use(read, context))]

        def described() -> Call:
            return Call("listing", {"include": self.include}, credentials=astuple(self.server))

        return [self._tool(declared) for declared in await through(context, described, declarations)()]

    async def _call(self, name: str, arguments: dict[str, Any], context: ClusterContext) -> Any:
        deadline = self._deadline()

        async def call(connection: "Connection") -> Any:
            # A server that hangs while it restarts is a known failure: nothing was sent.
            await self._before(deadline, connection, connection.prepare())
            return await connection.call(name, arguments)

        return await self._use(call, context)

    async def _use(self, work: Callable[["Connection"], Awaitable[T]], context: ClusterContext) -> T:
        for _ in range(2):
            async with POOL.get().use(self.server) as connection:
                try:
                    return await work(connection)
                except FoundDead as dead:
                    failure = dead.failure
                finally:
                    for line in connection.link.take_log():
                        context.log(line)
        raise failure

    def _deadline(self) -> float | None:
        """Just ahead of the agent's own, which could not say what was wrong."""
        if self.timeout is None:
            return None
        return asyncio.get_running_loop().time() + max(self.timeout - 0.25, self.timeout * 0.9)

    async def _before(self, deadline: float | None, connection: "Connection", work: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout_at(deadline):
                return await work
        except TimeoutError:
            raise connection.link.explain_silence(self.timeout or 0) from None

    def _included(self, listed: "list[ListedTool]") -> "list[ListedTool]":
        if self.include is None:
            return listed
        names = [tool.name for tool in listed]
        known = {safe_name(name): name for name in names} | {name: name for name in names}
        for name in self.include:
            if name not in known:
                raise mcp_error(f'{self.server} has no tool "{name}" to include.{suggest(name, names, "tools")}')
        wanted = {known[name] for name in self.include}
        return [tool for tool in listed if tool.name in wanted]

    def _tool(self, declared: dict[str, Any]) -> Tool:
        call = functools.partial(self._call, declared["name"])
        return Tool(**declared, call=call, approval=self.approval, repeatable=self.repeatable)


def _declaration(listed: "ListedTool") -> dict[str, Any]:
    description = listed.description or listed.title or ""
    return {"name": listed.name, "description": description, "parameters": listed.input_schema}
