"""What the file should say of each edge."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wirework.core.document import Document, EdgeSpec
from wirework.core.reading.entries import is_id
from wirework.editing.graph import GraphEdge
from wirework.editing.patching.nodes import set_key
from wirework.editing.patching.values import Inline

_ORDER = ("id", "source", "sourceHandle", "target", "targetHandle")
_ARROW = re.compile(r"\s*->\s*")


@dataclass(slots=True)
class Spelling:
    """An edge, and the ports to write of it. One that is None is left out."""

    edge: GraphEdge
    source_port: str | None = None
    target_port: str | None = None
    was: EdgeSpec | None = None
    written: Any = None

    @property
    def origin(self) -> int | None:
        return None if self.was is None else int(self.was.path[-1])

    def value(self) -> Any:
        parts = (self.edge.source, self.source_port, self.edge.target, self.target_port)
        was = self.was and (self.was.source, self.was.source_port, self.was.target, self.was.target_port)
        if parts == was:
            return self.written
        if not isinstance(self.written, dict) and self._can_be_short():
            arrow = _ARROW.search(self.written or "")
            return (arrow[0] if arrow else " -> ").join(".".join(filter(None, end)) for end in (parts[:2], parts[2:]))
        is_mapping = isinstance(self.written, dict)
        record = Inline(self.written if is_mapping else ())
        for index, key in enumerate(_ORDER[1:]):
            if not (was and is_mapping and was[index] == parts[index]):
                set_key(record, key, parts[index], _ORDER)
        return record

    def _can_be_short(self) -> bool:
        ports = [port for port in (self.source_port, self.target_port) if port is not None]
        fit = all(port and port == port.strip() and port.isprintable() and "->" not in port for port in ports)
        return fit and is_id(self.edge.source) and is_id(self.edge.target)


def spellings_of(
    document: Document, old: Sequence[GraphEdge], new: Sequence[GraphEdge], ids: Mapping[str, str]
) -> list[Spelling]:
    """An edge that stayed is spelled as it was, and a new one with no port. `ids` are the nodes' new ids."""
    spellings = [Spelling(edge) for edge in new]
    free = {
        spec.path: (spec, edge.model_copy(update={end: ids.get(name, name) for end, name in _nodes(edge).items()}))
        for spec, edge in zip(document.edges, old, strict=True)
    }
    likenesses: list[Callable[[GraphEdge], object]] = [
        lambda edge: (edge.source, edge.source_port, edge.target, edge.target_port),
        lambda edge: (edge.source, edge.target),
    ]
    for likeness in likenesses:
        waiting: dict[object, list[EdgeSpec]] = {}
        for spec, edge in free.values():
            waiting.setdefault(likeness(edge), []).append(spec)
        for spelling in spellings:
            if spelling.was is None and (alike := waiting.get(likeness(spelling.edge))):
                spec, edge = free.pop(alike.pop(0).path)
                spelling.was, spelling.written = spec, document.raw["edges"][spec.path[-1]]
                wanted = spelling.edge
                spelling.source_port = _port(spec.source_port, edge.source_port, wanted.source_port)
                spelling.target_port = _port(spec.target_port, edge.target_port, wanted.target_port)
    return spellings


def _nodes(edge: GraphEdge) -> dict[str, str]:
    return {"source": edge.source, "target": edge.target}


def _port(written: str | None, resolved: str, wanted: str) -> str | None:
    return written if written is None or resolved == wanted else wanted
