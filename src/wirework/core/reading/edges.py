"""An edge, in its short form or as a mapping."""

from wirework.core.document import EdgeSpec
from wirework.core.reading import hints
from wirework.core.reading.entries import Entry, is_id, kind_of
from wirework.core.reading.report import quoted

_KEYS = ("id", "source", "sourceHandle", "target", "targetHandle")
_FORM = '"node -> node" or "node.port -> node.port"'


def edge_of(entry: Entry) -> EdgeSpec | None:
    """None if the edge was reported as malformed."""
    if isinstance(entry.values, str):
        return _short_edge(entry, entry.values)
    if isinstance(entry.values, dict):
        return _mapping_edge(entry)
    entry.complain("bad-file", f"This edge is {kind_of(entry.values)}. Write {_FORM}.")
    return None


def _short_edge(entry: Entry, text: str) -> EdgeSpec | None:
    left, _, right = text.partition("->")
    source, target = _end(left), _end(right)
    if mistake := hints.pasted_name(text):
        message = mistake
    elif "->" in right:
        message = f'The edge {quoted(text)} has more than one arrow. Give each edge its own line, with "- " before it.'
    elif source and target:
        return EdgeSpec(source[0], target[0], entry.path, source[1], target[1])
    else:
        message = f"The edge {quoted(text)} cannot be read. Write {_FORM}."
    entry.complain("bad-file", message)
    return None


def _end(text: str) -> tuple[str, str | None] | None:
    node, dot, port = text.partition(".")
    node, port = node.strip(), port.strip()
    return (node, port or None) if is_id(node) and (port or not dot) else None


def _mapping_edge(entry: Entry) -> EdgeSpec | None:
    entry.check_keys(_KEYS)
    before = len(entry.report.problems)
    source, target = entry.required_name("source", "start"), entry.required_name("target", "reply")
    source_port, target_port = _port(entry, "sourceHandle"), _port(entry, "targetHandle")
    if source is None or target is None or len(entry.report.problems) > before:
        return None
    return EdgeSpec(source, target, entry.path, source_port, target_port, entry.text("id") or None)


def _port(entry: Entry, key: str) -> str | None:
    value = entry.values.get(key)
    return str(value).lower() if isinstance(value, bool) else entry.text(key) or None
