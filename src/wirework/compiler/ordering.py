"""Works out what each node waits for within its own scope, and finds what makes that impossible."""

from collections.abc import Mapping, Sequence

from wirework.compiler import graphs
from wirework.compiler.cycles import LOOP_REMEDY, report_ring
from wirework.compiler.draft import Dependency, Node
from wirework.compiler.loops import returns_of, scope_of
from wirework.compiler.report import Report

Before = Mapping[Node, Sequence[Node]]
FromOutside = dict[Node, list[tuple[Node, Dependency]]]
"""For each loop, the nodes of its body that read from outside it, and what they read."""


def order_by_data(running: Sequence[Node], report: Report) -> list[Node]:
    """Each node after its dependencies, short of those in or behind a cycle."""
    before = {node: [dependency.source for dependency in node.dependencies()] for node in running}
    # A member that shares its group's input can close a circle that no wire shows.
    for tangle in graphs.tangles(before):
        ring = graphs.ring_in(tangle, before)
        if borrower := next((node for node in ring if node.donor is not None), None):
            _report_path_in_group(borrower.group, report)
        else:
            report_ring(ring, LOOP_REMEDY, report)
    return graphs.in_order(before)


def set_waits(ordered: Sequence[Node], report: Report) -> None:
    """A loop waits for all that its body reads from outside; a group waits, and is waited for, as one."""
    plain = {node: [dependency.source for dependency in node.dependencies()] for node in ordered}
    direct: dict[Node, dict[Node, None]] = {node: {} for node in ordered}
    from_outside: FromOutside = {}
    for node in ordered:
        for dependency in node.dependencies():
            waiter = _waiter(node, dependency)
            if waiter is not None:
                direct[waiter][dependency.source] = None
                if waiter is not node:
                    from_outside.setdefault(waiter, []).append((node, dependency))
        for dependency in returns_of(node):
            if scope_of(dependency) is not node and (waiter := _waiter(node, dependency)) is not None:
                direct[waiter][dependency.source] = None
    # A group stands for its members under its first one.
    before = {
        node: list({source.group[0]: None for member in node.group for source in direct.get(member, ())})
        for node in ordered
        if node.group[0] is node
    }
    for tangle in graphs.tangles(before):
        _explain(tangle, before, plain, from_outside, report)
    for node in ordered:
        node.waits_for = {member: None for leader in before.get(node.group[0], ()) for member in leader.group}


def _waiter(node: Node, dependency: Dependency) -> Node | None:
    """The node itself, or the loop around it that stands in the dependency's scope. A pass begins with its item."""
    if dependency.enters_loop:
        return None
    waiter: Node | None = node
    while waiter is not None and waiter.loop is not dependency.source.loop:
        waiter = waiter.loop
    return waiter


def _explain(tangle: list[Node], before: Before, plain: Before, from_outside: FromOutside, report: Report) -> None:
    inside = {member for leader in tangle for member in leader.group}

    def ancestors(seeds: Sequence[Node]) -> list[Node]:
        return graphs.closure(seeds, lambda node: (other for other in plain.get(node, ()) if other in inside))

    for leader in tangle:
        sources = [source for member in leader.group for source in plain.get(member, ())]
        if len(leader.group) > 1 and any(node.group is leader.group for node in ancestors(sources)):
            _report_path_in_group(leader.group, report)
            return
    reads = [(member, *read) for member in tangle for read in from_outside.get(member, ())]
    for loop, node, dependency in reads:
        if dependency.source in inside and loop in ancestors([dependency.source]):
            message = (
                f'"{node.id}" is in the body of "{loop.id}", but also needs "{dependency.source.id}", '
                "which comes only after the loop. Keep it either in the loop or after it."
            )
            report.add("loop-escape", message, node, dependency.path)
            return
    report_ring(graphs.ring_in(tangle, before), LOOP_REMEDY, report)


def _report_path_in_group(group: Sequence[Node], report: Report) -> None:
    link = next(wire for member in group for wire in member.wires_in if wire.kind == "link")
    names = ", ".join(member.id for member in group[:12])
    message = (
        f"The linked agents ({names}) start together, but one needs the output of another. "
        "Remove the link to run them one after the other."
    )
    report.add("bad-link", message, link.target, link.spec.path)
