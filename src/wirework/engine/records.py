"""What a run knows about one node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from wirework.core.messages import StandardMessage

NodeStatus = Literal["running", "completed", "skipped", "failed", "paused", "cancelled"]

Messages = Mapping[str, StandardMessage]


@dataclass(frozen=True, slots=True)
class Spend:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cost: float | None = None
    """None if the price of any call is unknown."""

    def plus(self, other: "Spend | None") -> "Spend":
        if other is None:
            return self
        cost = None if self.cost is None or other.cost is None else self.cost + other.cost
        return Spend(self.prompt_tokens + other.prompt_tokens, self.completion_tokens + other.completion_tokens, cost)

    def to_dict(self) -> dict[str, Any]:
        return {"prompt_tokens": self.prompt_tokens, "completion_tokens": self.completion_tokens, "cost": self.cost}


@dataclass(slots=True)
class NodeRecord:
    """Not changed once its `node_finished` event is out."""

    status: NodeStatus
    started: float
    finished: float | None
    inputs: Messages
    outputs: Messages
    logs: Sequence[str] = ()
    """A list from its first line on. Most nodes log nothing."""
    error: dict[str, Any] | None = None
    reason: str | None = None
    """Why it was skipped."""
    usage: Spend | None = None

    @property
    def is_reusable(self) -> bool:
        """A failure that went down an error wire is a result like any other."""
        return self.status in ("completed", "skipped") or "error" in self.outputs

    def add_log(self, text: str) -> None:
        if not isinstance(self.logs, list):
            self.logs = list(self.logs)
        self.logs.append(text)

    def to_dict(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "started": round(self.started, 6),
            "finished": None if self.finished is None else round(self.finished, 6),
            "logs": list(self.logs),
            "inputs": {port: message.to_dict() for port, message in self.inputs.items()},
            "outputs": {port: message.to_dict() for port, message in self.outputs.items()},
            "error": self.error,
            "reason": self.reason,
            "usage": None if self.usage is None else self.usage.to_dict(),
        }
