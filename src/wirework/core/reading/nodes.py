"""The list of nodes, as far as it can be checked without knowing their types."""

from typing import Any

from wirework.core.document import NodeSpec, Source, ValuePath
from wirework.core.reading.entries import Entry, is_id, kind_of
from wirework.core.reading.report import Report, quoted
from wirework.core.reading.scalars import number_in

_KEYS = ("id", "type", "data", "position", "label", "retries", "timeout")


def nodes_of(written: list[Any], source: Source, report: Report) -> tuple[tuple[NodeSpec, ...], frozenset[str]]:
    """The well-formed nodes, and the ids of the others."""
    nodes: dict[str, NodeSpec] = {}
    first_use: dict[str, ValuePath] = {}
    for index, values in enumerate(written):
        entry = Entry(values, ("nodes", index), f"node {index + 1} of the list", source, report)
        if not isinstance(values, dict):
            entry.complain("bad-file", f'This node is {kind_of(values)}. Write a mapping with an "id" and a "type".')
            continue
        entry.node = name = entry.required_name("id", "start")
        node = _node(entry)
        if name is None:
            continue
        if name in first_use:
            line = source.line(first_use[name])
            other = f"the node on line {line}" if line else "an earlier node"
            entry.complain("duplicate-id", f"The id {quoted(name)} is also that of {other}. Rename one.", "id")
            continue
        first_use[name] = entry.path
        if node:
            nodes[name] = node
    return tuple(nodes.values()), frozenset(first_use.keys() - nodes.keys())


def _node(entry: Entry) -> NodeSpec | None:
    name = entry.node
    if name is not None and not is_id(name):
        entry.misfit("id", 'made of letters, digits, "_" and "-"')
        name = None
    kind = entry.required_name("type", "llm")
    entry.check_keys(_KEYS, ' The fields of a node go under "data".')
    _check_position(entry)
    data, label, retries, timeout = _data(entry), entry.text("label"), _retries(entry), _timeout(entry)
    if name is None or kind is None or data is None:
        return None
    return NodeSpec(name, kind, entry.path, data, label, retries, timeout)


def _data(entry: Entry) -> dict[str, Any] | None:
    data = entry.values.get("data")
    if data is None:
        return {}
    if isinstance(data, dict):
        return {key: value for key, value in data.items() if not key.startswith("x-")}
    entry.misfit("data", 'a mapping of fields, as in "data: {text: Hello}"')
    return None


def _retries(entry: Entry) -> int:
    if entry.values.get("retries") is None:
        return 0
    number = number_in(entry.values["retries"])
    if number is not None and number >= 0 and number == int(number):
        return int(number)
    entry.misfit("retries", "a whole number, 0 or more")
    return 0


def _timeout(entry: Entry) -> float | None:
    if entry.values.get("timeout") is None:
        return None
    number = number_in(entry.values["timeout"])
    if number is not None and number > 0:
        return number
    entry.misfit("timeout", "a number of seconds above 0, such as 30 or 0.5")
    return None


def _check_position(entry: Entry) -> None:
    position = entry.values.get("position")
    if position is None:
        return
    wanted = 'two numbers, as in "position: {x: 640, y: 80}"'
    if not isinstance(position, dict):
        entry.misfit("position", wanted)
        return
    for axis in ("x", "y"):
        if number_in(position.get(axis)) is None:
            message = f'In {entry.name}, the position\'s "{axis}" is {kind_of(position.get(axis))}. Write {wanted}.'
            entry.complain("bad-value", message, "position", axis)
