"""The one event stream that every face of a run is an adapter over."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from wirework.core.clock import iso_time
from wirework.core.json_object import JsonObject
from wirework.core.masking import Masker
from wirework.engine.records import NodeRecord

EventType = Literal[
    "run_started",
    "node_started",
    "token",
    "token_reset",
    "tool_call",
    "tool_result",
    "log",
    "progress",
    "node_finished",
    "run_finished",
]


@dataclass(slots=True)
class Event:
    """Holds real values, tokens aside: secrets are masked when it is shown, and sealed when it is stored."""

    seq: int
    time: float
    type: EventType
    node: str | None
    data: Mapping[str, Any] | NodeRecord | None = None

    def shown(self, run_id: str, masker: Masker) -> JsonObject:
        shown = JsonObject(run_id=run_id, seq=self.seq, time=iso_time(self.time), type=self.type)
        if self.node is not None:
            shown["node"] = self.node
        if self.type == "token":
            assert isinstance(self.data, Mapping)
            shown.update(text=self.data["text"], reply=self.data["reply"])
        elif self.data is not None:
            shown.update(masker.mask_value(self.data.to_dict() if isinstance(self.data, NodeRecord) else self.data))
        return shown


Listener = Callable[[Event], None]
