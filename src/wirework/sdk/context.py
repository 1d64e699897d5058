"""What a running node can see and do."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from wirework.core.messages import StandardMessage
from wirework.sdk.services import Services
from wirework.sdk.signals import Answer, PendingKind

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Turn:
    """The request being answered. A subflow has its own `message` and `data`."""

    message: str
    data: Any
    session: str | None
    user: str | None
    run_id: str
    now: str
    has_caller_history: bool = False
    """The caller sent the earlier messages along, and they replace every memory for this turn."""


class Context(Protocol):
    """The public part. Names given to `step`, `side_effect` and `pause` must be the same each time the node runs."""

    @property
    def node_id(self) -> str: ...

    @property
    def turn(self) -> Turn: ...

    @property
    def message(self) -> StandardMessage | None:
        """What came in on the general input."""

    @property
    def messages(self) -> Mapping[str, list[StandardMessage]]:
        """What each wire delivered, by port, in edge order."""

    @property
    def services(self) -> Services: ...

    def resolve_path(self, written: str) -> Path:
        """A place in the project, or a `bad-path` failure."""

    def log(self, text: str) -> None: ...

    def progress(self, text: str, done: float | None = None, total: float | None = None) -> None:
        """Tell whoever is watching how a long job is going. It is not kept."""

    def stream(self, text: str) -> None:
        """Send the next part of the text that the first output will hold."""

    def reset_stream(self) -> None:
        """Withdraw all that was streamed."""

    def add_usage(self, prompt_tokens: int, completion_tokens: int, cost: float | None) -> None:
        """Count a paid call. Do it inside the `step` that makes the call, so that a replay does not count it again."""

    async def step(self, name: str, work: Callable[[], Awaitable[T]], *, commit: bool = True) -> T:
        """Do work once in a run: its JSON result is journalled and given back when the node runs again.

        Work that costs nothing to repeat can pass `commit=False`, and not wait for the disk.
        """

    def forget(self, *names: str) -> None:
        """Drop steps whose results were refused, so that a retry does them again."""

    async def side_effect(
        self, name: str, work: Callable[[], Awaitable[T]], *, description: str, value: Any = None
    ) -> T:
        """A step that changes the world. If it may have happened but has no result, the run pauses and asks.

        `description` completes "It is not known whether … went through", and `value` is shown with the question.
        `work` raises `OutcomeUnknown` or `TimeoutError` when it cannot tell; any other error is a known failure.
        A person may supply the result, so treat it as any JSON.
        """

    async def pause(self, name: str, question: str, value: Any = None, kind: PendingKind = "approval") -> Answer:
        """Ask a person. The node stops here, and runs again from its start once there is an answer."""


class LoopContext(Context, Protocol):
    """Private: what loops get."""

    def is_wired(self, output: str) -> bool: ...

    async def run_pass(
        self, item: StandardMessage, index: int, *, may_fail: bool = False
    ) -> dict[str, StandardMessage]:
        """Run the body once, and give what came to each return port that is not dead.

        `may_fail` says that the loop will go on if the pass fails.
        """

    def recorded(self, name: str) -> Any:
        """What `record` was given under this name, earlier in the run or before a resume; else None."""

    def record(self, name: str, value: Any) -> None: ...

    def abandon(self, tasks: "Iterable[asyncio.Task[None]]") -> None:
        """Cancel passes without waiting for them. The run waits for their side effects before it ends."""


class ClusterContext(Context, Protocol):
    """Private: what agents, model nodes and subflows get."""

    @property
    def has_memory(self) -> bool:
        """False without a session, in a loop's body, in a sub-agent and in a flow that is used as a tool."""

    @property
    def timeout(self) -> float | None:
        """The node's own limit in seconds. The engine holds a flow node to it; a member must hold itself."""

    @property
    def retries(self) -> int:
        """Likewise, how often the node's work may be tried again."""

    @property
    def is_nested(self) -> bool:
        """True in a loop's body, in a sub-agent and in a flow that is used as a tool."""

    def attached(self, port: str) -> list[str]:
        """The ids of the nodes whose objects are on a structural input, in the same order."""

    def member(self, node_id: str, name: str) -> "AbstractContextManager[ClusterContext]":
        """Work on behalf of a member of the cluster, which shows as running meanwhile.

        The new context's events, logs and usage stand under that node; its steps are keyed below `name`.
        """

    def emit_tool_call(self, call_id: str, name: str, arguments: Any) -> None: ...

    def emit_tool_result(self, call_id: str, name: str, result: Any, is_error: bool) -> None: ...

    def report(self, work: object) -> None:
        """Tell whoever traces the run of work that has just ended. It is neither an event nor journalled."""

    async def recall(self, turns: int, *, shelf: str = "") -> list[Any]:
        """What this node remembered in the session's last turns, oldest first. The read is journalled."""

    def remember(self, entry: Any, *, shelf: str = "") -> None:
        """This turn's entry, written when the turn completes. A shelf is a second memory of the same node."""

    async def conversation(self, turns: int) -> list[dict[str, Any]]:
        """`Services.conversation`, journalled."""

    async def run_flow(self, message: str, data: Any = None, *, deadline: float | None = None) -> StandardMessage:
        """Run the flow that this node's `flow` field names, and give its value.

        At `deadline`, on the event loop's clock, it raises `TimeoutError`, or pauses if that cut off a side effect.
        """
