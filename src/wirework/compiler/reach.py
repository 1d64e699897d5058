"""Decides which nodes run, which hang on those, and which are stray."""

from collections.abc import Iterator, Sequence
from typing import Literal

from wirework.compiler import graphs
from wirework.compiler.clusters import hanging_on
from wirework.compiler.draft import Node
from wirework.compiler.links import linked_to
from wirework.compiler.report import Report
from wirework.sdk.roles import EndUnit, NoteUnit, StartUnit

# One node can be both a flow node and a member, so the searches walk over its two parts.
Part = tuple[Node, Literal["flow", "member"]]


def mark_reach(nodes: Sequence[Node], report: Report) -> None:
    starts = [node for node in nodes if node.is_a(StartUnit)]
    # With no start nothing is known to be stray, and every problem should show at once.
    seeds = starts or [node for node in nodes if node.interface.is_flow_node and not node.serves]
    for node, part in graphs.closure([(node, "flow") for node in seeds], _downstream):
        node.is_reached |= part == "flow"
    wanted = [node for node in nodes if node.is_reached or (node.is_a(EndUnit) and node.wires_in)]
    for node, part in graphs.closure([(node, "flow") for node in wanted], _upstream):
        node.runs |= part == "flow"
        node.is_attached |= part == "member"
    for node in nodes:
        if node.is_stray and not node.is_a(NoteUnit):
            remedy = "Wire it into the flow" if node.interface.is_flow_node else "Wire it to an agent that runs"
            report.add("unreachable-node", f'Node "{node.id}" will never run. {remedy}, or delete it.', node)


def _downstream(current: Part) -> Iterator[Part]:
    node, part = current
    for wire in node.wires_out:
        target = wire.target
        if part == "flow" and wire.kind == "data":
            is_own = target.interface.is_flow_node and not target.is_member_port(wire.target_port)
            yield target, "flow" if is_own else "member"
        elif part == "member" and wire.kind == "structure":
            yield target, "flow" if target.interface.is_flow_node and not target.serves else "member"
    if part == "flow":
        yield from ((other, "flow") for other in linked_to(node))


def _upstream(current: Part) -> Iterator[Part]:
    node, part = current
    wires = [wire for wire in node.wires_in if wire.kind == "data"] if part == "flow" else node.member_wires()
    feeders = [wire.source for wire in wires] + [reference.source for reference in node.references]
    for feeder in feeders + (linked_to(node) if part == "flow" else []):
        yield feeder, "flow" if feeder.interface.is_flow_node else "member"
    yield from ((member, "member") for member in hanging_on(node))
