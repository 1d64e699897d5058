"""Reports cycles."""

from collections.abc import Sequence

from wirework.compiler.draft import Node
from wirework.compiler.report import Report

LOOP_REMEDY = "Remove one of the wires or references; to go round on purpose, use a repeat node."


def report_ring(ring: Sequence[Node], remedy: str, report: Report) -> None:
    first = min(range(len(ring)), key=lambda position: ring[position].index)
    ring = [*ring[first:], *ring[:first]]
    names = [node.id for node in ring]
    shown = names if len(names) <= 12 else [*names[:10], "…", names[-1]]
    closing = next((wire.spec.path for wire in ring[0].wires_in if wire.source is ring[-1]), None)
    report.add(
        "cycle", f"The flow goes round in a circle: {' -> '.join([*shown, names[0]])}. {remedy}", ring[0], closing
    )
