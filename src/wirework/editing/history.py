"""The texts that tabs have lately seen, in memory."""

import hashlib
import json
from typing import Any

from wirework.core import limits
from wirework.editing.flow_file import FlowFile
from wirework.editing.graph import Graph

_MOST_TEXTS = 2000
_MOST_BYTES = 64 * limits.MB


class History:
    def __init__(self) -> None:
        self._seen: dict[tuple[str, str], FlowFile] = {}
        """By flow and revision, the longest unused first."""
        self._trails: dict[str, dict[str, str]] = {}
        """For each flow, the revision of each graph that it has had since anything else last wrote its file."""
        self._heads: dict[str, str] = {}

    def see(self, flow: str, seen: FlowFile) -> None:
        key = flow, seen.revision
        self._seen.pop(key, None)
        self._seen[key] = seen
        size = sum(len(each.raw) for each in self._seen.values())
        while size > _MOST_BYTES or len(self._seen) > _MOST_TEXTS:
            size -= len(self._seen.pop(next(iter(self._seen))).raw)

    def seen(self, flow: str, revision: str) -> FlowFile | None:
        return self._seen.get((flow, revision))

    def leads_to(self, flow: str, now: FlowFile) -> bool:
        return self._heads.get(flow) == now.revision

    def begin(self, flow: str, now: FlowFile, graph: Graph) -> None:
        """Texts from before somebody else's edit must not come back: they lack its comments and triggers."""
        self._trails[flow] = {}
        self.extend(flow, now, graph)

    def extend(self, flow: str, now: FlowFile, *graphs: Graph) -> None:
        self.see(flow, now)
        self._heads[flow] = now.revision
        trail = {key: revision for key, revision in self._trails[flow].items() if (flow, revision) in self._seen}
        self._trails[flow] = dict.fromkeys(map(_fingerprint, graphs), now.revision) | trail

    def with_graph(self, flow: str, graph: Graph) -> FlowFile | None:
        return self.seen(flow, self._trails[flow].get(_fingerprint(graph), ""))


def _fingerprint(graph: Graph) -> str:
    return hashlib.sha256(json.dumps(_as_in_a_browser(graph.model_dump())).encode()).hexdigest()


def _as_in_a_browser(value: Any) -> Any:
    """JavaScript has one kind of number, and puts keys that are whole numbers first."""
    if isinstance(value, dict):
        keys = sorted(value, key=lambda key: (0, len(key), key) if key.isascii() and key.isdigit() else (1, 0, ""))
        return {key: _as_in_a_browser(value[key]) for key in keys}
    if isinstance(value, list):
        return [*map(_as_in_a_browser, value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value
