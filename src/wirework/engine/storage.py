"""Where runs and memories are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from wirework.engine.journal import Journal
from wirework.engine.turn import Outcome

CONVERSATION = "#conversation"
"""The owner of a session's messages and replies. No node's path can spell it."""


class SessionKey(NamedTuple):
    user: str | None
    flow: str
    session: str


@dataclass(frozen=True, slots=True)
class Request:
    message: str
    data: Any
    session: str | None = None
    user: str | None = None
    model: str | None = None
    """The default model, as it was when the run began."""
    history: Sequence[Mapping[str, Any]] | None = None
    """The earlier messages, if the caller sent them along."""


@dataclass(frozen=True, slots=True)
class RunInfo:
    run_id: str
    flow: str
    started: float
    request: Request

    @property
    def session_key(self) -> SessionKey | None:
        session = self.request.session
        return None if session is None else SessionKey(self.request.user, self.flow, session)


class HeldRun(Protocol):
    """A run that this process holds."""

    @property
    def journal(self) -> Journal: ...

    async def wait_for_session(self) -> None:
        """Wait until the session's earlier turns have ended or paused."""

    async def finish(self, outcome: Outcome, memory: Mapping[str, Any]) -> None:
        """Record the outcome together with the turn's memory, by owner, and let go of the run."""


class Store(Protocol):
    async def begin(self, info: RunInfo) -> HeldRun: ...

    async def recall(self, session: SessionKey, owner: str, turns: int) -> list[Any]:
        """The owner's last entries, oldest first."""
