"""The host as Agno reaches it, for one run."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

from agno.exceptions import RunCancelledException
from agno.models.message import Message

from wirework.agents.port import AgentHost
from wirework.agents.together import wait_out
from wirework.models.chat import ChatMessage, ChatRequest

T = TypeVar("T")

# Agno's messages have no place for malformed arguments, ids that repeat or an author. Each carries ours whole.
OURS = "wirework"


def to_agno(message: ChatMessage) -> Message:
    return Message(role=message.role, content=message.content, provider_data={OURS: message})


class Turn:
    """Agno makes a failure into answer text, and leaves its members running when its task is cancelled.

    So it meets neither. Its run is ended by its own signal, and the real ending is raised once it has unwound.
    """

    def __init__(self, host: AgentHost) -> None:
        self._host = host
        self._ending: BaseException | None = None
        self._waiting: set[asyncio.Task[Any]] = set()
        self._positions: dict[str, int] = {}
        self._results: dict[str | None, ChatMessage] = {}

    async def play(self, run: Coroutine[Any, Any, T]) -> T:
        running = asyncio.create_task(run)
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError as cancellation:
            self._ending = cancellation
            for task in self._waiting:
                task.cancel()
            await wait_out([running])
            raise
        if self._ending is not None:
            raise self._ending
        return running.result()

    async def call_model(self, request: ChatRequest) -> ChatMessage:
        return (await self._reach(lambda: self._host.call_model(request))).message

    def ticket(self, position: int) -> str:
        """Agno's id for the call at this position in the last reply. A provider's own ids may repeat, or be empty."""
        ticket = f"call-{len(self._positions)}"
        self._positions[ticket] = position
        return ticket

    async def call_tool(self, ticket: str) -> str:
        self._results[ticket] = await self._reach(lambda: self._host.call_tool(self._positions[ticket]))
        return self._results[ticket].content

    def from_agno(self, messages: Iterable[Message]) -> list[ChatMessage]:
        return [
            message.provider_data[OURS] if message.provider_data else self._results[message.tool_call_id]
            for message in messages
        ]

    async def _reach(self, call: Callable[[], Awaitable[T]]) -> T:
        task = asyncio.current_task()
        if self._ending is None and task is not None:
            self._waiting.add(task)
            try:
                return await call()
            except BaseException as ending:
                self._ending = self._ending or ending
            finally:
                self._waiting.discard(task)
        raise RunCancelledException
