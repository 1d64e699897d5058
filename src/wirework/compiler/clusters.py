"""Finds and checks what hangs on each node."""

from collections.abc import Iterator, Sequence
from functools import partial

from wirework.compiler import graphs
from wirework.compiler.cycles import report_ring
from wirework.compiler.draft import Node, Wire
from wirework.compiler.report import Report
from wirework.compiler.units import ask_unit
from wirework.core import limits
from wirework.sdk.roles import MemberUnit


def structure_wires(node: Node) -> list[Wire]:
    return [wire for wire in node.wires_in if wire.kind == "structure"]


def hanging_on(node: Node) -> list[Node]:
    return [wire.source for wire in structure_wires(node)]


def check_clusters(nodes: Sequence[Node], report: Report) -> None:
    """Also lists the members of each node that runs, unless its cluster is a circle or too deep."""
    below = {node: hanging_on(node) for node in nodes}
    for tangle in graphs.tangles(below):
        report_ring(graphs.ring_in(tangle, below), "An agent cannot be its own tool: remove one of the wires.", report)
    depth: dict[Node, int] = {}
    for node in graphs.in_order(below):
        depth[node] = 1 + max((depth[member] for member in below[node]), default=-1)
        if node.runs and depth[node] <= limits.NESTING:
            node.members = graphs.closure(below[node], below.__getitem__)
        elif depth[node] == limits.NESTING + 1:
            message = f'The cluster of "{node.id}" is more than {limits.NESTING} levels deep. Flatten it.'
            report.add("limit-exceeded", message, node)
    for node in nodes:
        _check_capacity(node, report)
        _check_tool_names(node, report)
        if node.is_a(MemberUnit):
            ask_unit(partial(_check_member, node, report), node, report)


def _as_member(node: Node) -> MemberUnit:
    assert node.unit is not None and issubclass(node.unit, MemberUnit)
    return node.unit()


def _check_member(node: Node, report: Report) -> None:
    wired = node.wired_ports()
    config = node.known_fields(wired)
    ports = [wire.target_port for wire in node.wires_out if wire.kind == "structure"]
    report.add_from_unit(_as_member(node).check_attachment(config, ports), node)
    report.add_from_unit(_as_member(node).check_inputs(config, wired), node)


def _check_capacity(node: Node, report: Report) -> None:
    first: dict[str, Wire] = {}
    for wire in structure_wires(node):
        port = node.interface.inputs.get(wire.target_port)
        holder = first.setdefault(wire.target_port, wire)
        if holder is not wire and port is not None and not port.multiple:
            message = (
                f'The port "{port.id}" of "{node.id}" takes one node, but both "{holder.source.id}" and '
                f'"{wire.source.id}" are wired to it. Remove one of the wires.'
            )
            report.add("port-full", message, node, wire.spec.path)


def _check_tool_names(node: Node, report: Report) -> None:
    givers: dict[str, Node] = {}
    for wire, name in _tool_names(node, report):
        if name in givers:
            message = (
                f'"{node.id}" gets two tools called "{name}", from "{givers[name].id}" and "{wire.source.id}". '
                "Rename one, or leave it out with include."
            )
            report.add("duplicate-tool", message, node, wire.spec.path)
        givers[name] = wire.source


def _tool_names(node: Node, report: Report) -> Iterator[tuple[Wire, str]]:
    def names_from(member: Node) -> list[str]:
        return list(_as_member(member).tool_names(member.id, member.known_fields(member.wired_ports())))

    for wire in structure_wires(node):
        if wire.target_port == "tools" and wire.source.is_a(MemberUnit):
            for name in ask_unit(partial(names_from, wire.source), wire.source, report) or ():
                yield wire, name
