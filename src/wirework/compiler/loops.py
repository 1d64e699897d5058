"""Finds each loop's body."""

from collections.abc import Sequence

from wirework.compiler.draft import Dependency, Node
from wirework.compiler.report import Report
from wirework.core import limits
from wirework.sdk.roles import EndUnit, LoopUnit


def scope_of(dependency: Dependency) -> Node | None:
    """The loop in whose passes a value exists."""
    return dependency.source if dependency.enters_loop else dependency.source.loop


def holds(outer: Node | None, inner: Node | None) -> bool:
    """Whether a scope is the other, or lies around it. None is the top level."""
    while inner is not outer and inner is not None:
        inner = inner.loop
    return inner is outer


def returns_of(loop: Node) -> list[Dependency]:
    wires = (wire for wire in loop.wires_in if wire.is_return and wire.kind == "data")
    return [Dependency(wire.source, wire.source_port, wire.spec.path) for wire in wires]


def place_in_loops(ordered: Sequence[Node], report: Report) -> None:
    """Takes the nodes with each after its dependencies."""
    depth: dict[Node | None, int] = {None: 0}
    for node in ordered:
        for dependency in node.dependencies():
            _enter(node, dependency, report)
        if node.is_a(LoopUnit):
            depth[node] = depth[node.loop] + 1
            if depth[node] > limits.NESTING:
                message = f'The loop "{node.id}" is nested more than {limits.NESTING} deep. Flatten the loops.'
                report.add("limit-exceeded", message, node)
                return
        if node.loop is not None and node.is_a(EndUnit):
            message = (
                f'The end "{node.id}" is in the body of the loop "{node.loop.id}". '
                f"Send the value to the loop's return port, and wire {node.loop.id}.done to the end."
            )
            report.add("loop-escape", message, node)
    for node in ordered:
        for dependency in returns_of(node):
            inner = scope_of(dependency)
            if inner is not None and not holds(inner, node):
                message = (
                    f'"{dependency.source.id}" is in the body of "{inner.id}", so it cannot return to "{node.id}". '
                    f'Return it to "{inner.id}", and go on from {inner.id}.done.'
                )
                report.add("loop-escape", message, node, dependency.path)


def _enter(node: Node, dependency: Dependency, report: Report) -> None:
    scope = scope_of(dependency)
    if holds(node.loop, scope):
        node.loop = scope
    elif scope is not None and node.loop is not None and not holds(scope, node.loop):
        message = (
            f'"{node.id}" is in the bodies of both "{node.loop.id}" and "{scope.id}", and neither holds the other. '
            "Nest one loop in the other, or read the other's done."
        )
        report.add("loop-escape", message, node, dependency.path)
