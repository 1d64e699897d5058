"""Messages between processes, over PostgreSQL's LISTEN and NOTIFY. One may be lost, so nothing depends on it."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from psycopg import AsyncConnection

from wirework.distributed.link import Outage
from wirework.store.postgres import Postgres

TO_SERVERS, TO_WORKERS = "wirework_to_servers", "wirework_to_workers"
_PIECE = 7_900
"""A notification holds less than 8,000 bytes."""
_MOST_WAITING = 50_000
_GATHER_SECONDS = 0.01

Message = list[Any]


class Channel:
    def __init__(self, postgres: Postgres, hears: str, tells: str, on_message: Callable[[Message], None]) -> None:
        self._options = postgres.options
        self._hears = hears
        self._tells = tells
        self._on_message = on_message
        self._waiting: list[Message] = []
        self._has_waiting = asyncio.Event()
        self._outage = Outage("PostgreSQL's channel for live events", "They come late meanwhile.")

    def send(self, *message: Any) -> None:
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append(list(message))
        self._has_waiting.set()

    async def run(self) -> None:
        await asyncio.gather(self._outage.outlast(self._listen), self._outage.outlast(self._tell))

    async def _listen(self) -> None:
        async with await AsyncConnection.connect(**self._options) as connection:
            await connection.execute(f"LISTEN {self._hears}")
            self._outage.end()
            pieces: list[str] = []
            # The notifications of one transaction arrive together, and in order.
            async for notification in connection.notifies():
                to_come, _, piece = notification.payload.partition(" ")
                pieces.append(piece)
                if to_come == "0":
                    for message in json.loads("".join(pieces)):
                        self._on_message(message)
                    pieces.clear()

    async def _tell(self) -> None:
        self._waiting.clear()
        async with await AsyncConnection.connect(**self._options) as connection:
            await connection.execute("SET synchronous_commit = off")
            while True:
                await self._has_waiting.wait()
                self._has_waiting.clear()
                text, self._waiting = json.dumps(self._waiting, separators=(",", ":")), []
                starts = range(0, len(text), _PIECE)
                pieces = [f"{len(starts) - count} {text[at : at + _PIECE]}" for count, at in enumerate(starts, 1)]
                await connection.execute("SELECT pg_notify(%s, unnest(%s::text[]))", [self._tells, pieces])
                await asyncio.sleep(_GATHER_SECONDS)
