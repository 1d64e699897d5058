"""Tells each tab which of the project's files have changed."""

import asyncio
from collections.abc import AsyncGenerator

from fastapi import APIRouter

from wirework.core.values import json_text
from wirework.runtime.service import Service
from wirework.server.responses import KEEP_ALIVE, EventStreamResponse

_KEEP_ALIVE_SECONDS = 15


class _Changes:
    def __init__(self, service: Service) -> None:
        self._listeners = service.listeners
        self._is_stopping = False
        service.chores.append(self._end_streams_at_stop)
        self._readers: set[asyncio.Event] = set()

    async def stream(self) -> AsyncGenerator[str, None]:
        # A set, so that a tab that does not read costs no more than the project has files.
        paths: set[str] = set()
        news = asyncio.Event()

        def note(changed: set[str]) -> None:
            paths.update(changed)
            news.set()

        self._listeners.append(note)
        self._readers.add(news)
        try:
            while not self._is_stopping:
                text = f"data: {json_text({'paths': sorted(paths)})}\n\n" if paths else KEEP_ALIVE
                paths.clear()
                news.clear()
                yield text
                try:
                    await asyncio.wait_for(news.wait(), _KEEP_ALIVE_SECONDS)
                except TimeoutError:
                    continue
        finally:
            self._listeners.remove(note)
            self._readers.discard(news)

    async def _end_streams_at_stop(self) -> None:
        try:
            await asyncio.Event().wait()
        finally:
            self._is_stopping = True
            for news in self._readers:
                news.set()


def change_routes(service: Service) -> APIRouter:
    router = APIRouter()
    changes = _Changes(service)

    @router.get("/changes", response_class=EventStreamResponse)
    async def follow_changes() -> EventStreamResponse:
        """Server-sent events, each `{paths}`. No change after the first comment line is missed."""
        return EventStreamResponse(changes.stream())

    return router
