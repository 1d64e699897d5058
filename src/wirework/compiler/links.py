"""Parallel groups."""

from collections.abc import Sequence

from wirework.compiler import graphs
from wirework.compiler.cycles import report_ring
from wirework.compiler.draft import Node, Wire
from wirework.compiler.report import Report


def links_of(node: Node) -> list[Wire]:
    return [wire for wire in (*node.wires_in, *node.wires_out) if wire.kind == "link"]


def linked_to(node: Node) -> list[Node]:
    return [end for wire in links_of(node) for end in (wire.source, wire.target)]


def form_groups(nodes: Sequence[Node], report: Report) -> None:
    for node in nodes:
        if not node.group:
            _form(sorted(graphs.closure([node], linked_to), key=lambda member: member.index))
        for wire in links_of(node):
            if wire.source is wire.target:
                report_ring([node], "Link it to another agent, or remove the link.", report)
            elif node.serves:
                message = f'"{node.id}" is a sub-agent, which runs when it is called, so it cannot be linked ({wire}).'
                report.add("bad-link", f"{message} Remove the link.", node, wire.spec.path)


def _form(group: list[Node]) -> None:
    fed = [member for member in group if "input" in member.wired_ports()] if len(group) > 1 else []
    for member in group:
        member.group = group
        if fed and "input" not in member.wired_ports():
            member.donor = fed[0]


def check_loop_edges(nodes: Sequence[Node], report: Report) -> None:
    placed = set(nodes)
    for node in nodes:
        for wire in node.wires_in:
            if wire.kind == "link" and wire.source in placed and wire.source.loop is not node.loop:
                message = f"The link {wire} crosses the edge of a loop. Link only agents that are in the same loop."
                report.add("bad-link", message, node, wire.spec.path)
