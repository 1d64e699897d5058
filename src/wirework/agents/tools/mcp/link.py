"""What a connection needs from either kind of transport."""

from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, Protocol

from wirework.core.errors import NodeError

Fate = Literal["unsent", "refused", "unknown"]
"""Of a request without an answer: it met a dead connection, the server turned it down, or it may have run."""


class Link(Protocol):
    def transport(self) -> AbstractAsyncContextManager[Any]:
        """The SDK's pair of streams."""

    def is_gone(self) -> bool:
        """Whether it is known to be dead, without asking the server."""

    def cut(self) -> None:
        """End it without waiting for the server."""

    def note(self, line: str) -> None:
        """Keep a line for the node's log."""

    def take_log(self) -> list[str]: ...

    def fate(self, error: BaseException) -> Fate: ...

    async def explain(self, error: BaseException) -> NodeError:
        """Why the connection failed, and the remedy."""

    def explain_silence(self, seconds: float) -> NodeError: ...
