"""What a node needs in order to run, and the joins that would defeat a gate."""

import functools
import operator
from collections.abc import Iterable, Sequence

from wirework.compiler.draft import Node, Wire
from wirework.compiler.report import Report
from wirework.sdk.roles import EndUnit, LoopUnit


def by_port(wires: Iterable[Wire]) -> list[list[Wire]]:
    ports: dict[tuple[Node, str], list[Wire]] = {}
    for wire in wires:
        ports.setdefault((wire.target, wire.target_port), []).append(wire)
    return list(ports.values())


def needs_of(node: Node) -> list[list[Wire]]:
    """Sets of wires, in each of which one must deliver."""
    wires = node.cluster_wires()
    ports = by_port(wires)
    needs = [port for port in ports if _is_required(port[0])]
    if len(needs) < len(ports):
        needs.append([wire for wire in wires if wire.source.is_reached] or wires)
    return needs if node.donor is None else needs + needs_of(node.donor)


def _is_required(wire: Wire) -> bool:
    port = wire.target.interface.inputs.get(wire.target_port)
    return port is None or port.required


class _Gates:
    """Sets of outcomes, as bits: a chain of thousands of branches would be too slow with real sets."""

    def __init__(self) -> None:
        self._outcomes: dict[tuple[str, str], int] = {}
        self._described: list[str] = []
        self._of_node: dict[Node, int] = {}
        self._catching: set[Node] = set()

    def add(self, node: Node) -> None:
        shared = (functools.reduce(operator.and_, map(self.of_wire, need)) for need in needs_of(node))
        self._of_node[node] = functools.reduce(operator.or_, shared, 0)
        if any(wire.source_port == "error" for wire in node.wires_out):
            self._catching.add(node)

    def of_wire(self, wire: Wire) -> int:
        node, port = wire.source, wire.source_port
        gates = self._of_node.get(node, 0)
        # A loop hands out its items before it has succeeded or failed.
        if node in self._catching and not (port == "item" and node.is_a(LoopUnit)):
            gates |= self._bit(node.id, "failing" if port == "error" else "succeeding")
        if port != "error" and node.unit is not None and node.unit.BRANCHES:
            gates |= self._bit(node.id, f'choosing "{port}"')
        return gates

    def describe(self, gates: int) -> str:
        return self._described[gates.bit_length() - 1]

    def _bit(self, node_id: str, outcome: str) -> int:
        if (node_id, outcome) not in self._outcomes:
            self._outcomes[node_id, outcome] = len(self._described)
            self._described.append(f'"{node_id}" {outcome}')
        return 1 << self._outcomes[node_id, outcome]


def check_joins(ordered: Sequence[Node], report: Report) -> None:
    gates = _Gates()
    for node in ordered:
        gates.add(node)
        for wires in by_port(node.cluster_wires()):
            target = wires[0].target
            port = target.interface.inputs.get(wires[0].target_port)
            if len(wires) > 1 and port is not None and not port.multiple and not target.is_a(EndUnit):
                _check_port(wires, gates, report)


def _check_port(wires: list[Wire], gates: _Gates, report: Report) -> None:
    distinct = sorted({gates.of_wire(wire): wire for wire in wires}.items(), key=lambda pair: pair[0].bit_count())
    sizes = [bits.bit_count() for bits, _ in distinct]
    seen = shared = 0
    for bits, _ in distinct:
        shared |= seen & bits
        seen |= bits
    for position, (weaker, open_wire) in enumerate(distinct):
        if sizes[position] == sizes[-1]:
            return
        if weaker & shared != weaker:
            continue  # It has a gate that no other wire has.
        for stronger, gated_wire in distinct[position + 1 :]:
            if weaker & stronger == weaker:
                target = open_wire.target.id
                move = "" if open_wire.target_port == "when" else f", move the gated one to {target}.when,"
                message = (
                    f"{gated_wire} depends on {gates.describe(stronger & ~weaker)}, but {open_wire} enters the same "
                    f'port without that, so "{target}" would run either way. Remove one wire{move} '
                    "or join them with a merge node."
                )
                report.add("mixed-join", message, open_wire.target, open_wire.spec.path)
                return
