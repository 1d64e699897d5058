"""A server's tools, read page by page and kept until they change."""

import asyncio
import contextlib
import time

from mcp import Client
from mcp.types import Tool as ListedTool

from wirework.agents.tools.mcp.servers import Server, mcp_error

MOST_PAGES = 1000
FRESH_SECONDS = 60.0
"""Many servers change their tools without a word, as when a new version is deployed."""


class Listing:
    def __init__(self, server: Server) -> None:
        self.was_read = False
        self._server = server
        self._tools: list[ListedTool] = []
        self._expires = 0.0
        self._lock = asyncio.Lock()

    def forget(self) -> None:
        self._expires = 0.0

    async def get(self, client: Client) -> list[ListedTool]:
        async with self._lock:
            if time.monotonic() >= self._expires:
                # Set first, so that a change that is announced meanwhile is not lost.
                self._expires = time.monotonic() + FRESH_SECONDS
                try:
                    self._tools = await self._read(client)
                    self.was_read = True
                except BaseException:
                    self.forget()
                    raise
            return self._tools

    async def follow_changes(self, client: Client) -> None:
        """The stateless revision announces changes only to those who ask. Older ones send them unasked."""
        tools = client.server_capabilities.tools
        if client.session.discover_result is None or tools is None or not tools.list_changed:
            return
        # Without the subscription the list still expires.
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=True) as changes:
                self.forget()
                async for _ in changes:
                    self.forget()
        self.forget()

    async def _read(self, client: Client) -> list[ListedTool]:
        tools: dict[str, ListedTool] = {}
        cursor: str | None = None
        for _ in range(MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            known = len(tools)
            tools |= {tool.name: tool for tool in page.tools}
            if page.next_cursor is None:
                return list(tools.values())
            if page.next_cursor == cursor and len(tools) == known:
                break
            cursor = page.next_cursor
        raise mcp_error(f"{self._server} never ends its list of tools. Its last page must have no nextCursor.")
