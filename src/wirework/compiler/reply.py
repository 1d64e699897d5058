"""Finds the outputs that make up the reply."""

from collections.abc import Sequence

from wirework.compiler.draft import Node, Wire
from wirework.compiler.gates import needs_of
from wirework.compiler.plan import Outlet, ReplyPart
from wirework.core import types
from wirework.sdk.roles import END_TEXT, EndUnit, LoopUnit


def outlets(wires: Sequence[Wire]) -> tuple[Outlet, ...]:
    return tuple(Outlet(wire.source.id, wire.source_port, wire.gives) for wire in wires)


def reply_parts(running: Sequence[Node]) -> tuple[ReplyPart, ...]:
    """Takes the nodes in file order."""
    if ends := [node for node in running if node.is_a(EndUnit)]:
        return tuple(part for end in ends for part in _parts_of_end(end))
    feeding = {
        dependency.source
        for node in running
        for dependency in node.dependencies()
        if dependency.port != "error" and not dependency.enters_loop
    }
    feeding |= {wire.source for node in running for wire in node.wires_in if wire.is_return and wire.source is not node}
    last = [_part_of_last(node) for node in running if node.loop is None and node not in feeding]
    return tuple(sorted(last, key=lambda part: part.is_fallback))


def _parts_of_end(end: Node) -> list[ReplyPart]:
    if end.known_fields(end.wired_ports()).is_set("text"):
        return [ReplyPart(end.id, (Outlet(end.id, END_TEXT, "string"),), streams=False)]
    needs = tuple(outlets(need) for need in needs_of(end) if need[0].target_port != "input")
    return [
        ReplyPart(
            wire.source.id, outlets([wire]), wire.source_port == wire.source.interface.first_output, end.id, needs
        )
        for wire in end.own_wires()
        if wire.target_port == "input"
    ]


def _part_of_last(node: Node) -> ReplyPart:
    aside = ("error", "item") if node.is_a(LoopUnit) else ("error",)
    ports = tuple(
        Outlet(node.id, name, port.gives)
        for name, port in node.interface.outputs.items()
        if types.is_data(port.gives) and name not in aside
    )
    is_action = node.unit is not None and node.unit.IS_ACTION
    return ReplyPart(node.id, ports, streams=node.interface.first_output is not None, is_fallback=is_action)
