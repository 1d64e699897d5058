"""The two rules that need no node types: one start, and no edge twice."""

import logging
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from wirework.core.problems import FlowError, Problem

START_TYPE = "user_input"

logger = logging.getLogger("wirework")

T = TypeVar("T")


class EdgeEnds(NamedTuple):
    source: Hashable
    target: Hashable
    source_port: Hashable
    target_port: Hashable


def start_count_fault(start_ids: Sequence[object]) -> str | None:
    if len(start_ids) == 1:
        return None
    found = f"Found {len(start_ids)} nodes with IDs: {list(start_ids)}" if start_ids else "Found: 0"
    return f"Graph must contain exactly one USER_INPUT node (start node). {found}"


def repeated(edges: Iterable[tuple[EdgeEnds, T]]) -> list[tuple[EdgeEnds, T]]:
    """Each edge that an earlier one equals."""
    seen: set[EdgeEnds] = set()
    repeats = []
    for ends, edge in edges:
        if ends in seen:
            repeats.append((ends, edge))
        seen.add(ends)
    return repeats


def duplicate_edges_message(repeats: Iterable[tuple[EdgeEnds, object]]) -> str:
    """Takes each repeat with its id."""
    lines = [
        f"  - Edge ID: {edge_id}, Source: {ends.source}, Target: {ends.target}, "
        f"Handles: {ends.source_port} -> {ends.target_port}"
        for ends, edge_id in repeats
    ]
    return "\n".join(["Found duplicate edges with same source, target, and handles:", *lines])


def validate_graph(nodes: Sequence[Mapping[str, Any]], edges: Sequence[Mapping[str, Any] | str]) -> None:
    """Raise `FlowError` unless there is exactly one start and no edge stands twice. `load` checks all the rest."""
    if not all(isinstance(node, Mapping) for node in nodes) or not all(isinstance(e, Mapping | str) for e in edges):
        raise FlowError([Problem("bad-file", 'Each node must be a dict, and each edge a dict or "a -> b".')])
    starts = [node.get("id") for node in nodes if node.get("type") == START_TYPE]
    problems = []
    if fault := start_count_fault(starts):
        problems.append(Problem("start-count", fault))
    if repeats := repeated(map(_ends_and_id, edges)):
        problems.append(Problem("duplicate-edge", duplicate_edges_message(repeats)))
    if problems:
        raise FlowError(problems)
    log_passed(starts[0], len(edges), sum(node.get("type") == "end" for node in nodes))


def log_passed(start_id: object, edge_count: int, end_count: int) -> None:
    logger.info("Validation passed: Found single USER_INPUT node (id=%s)", start_id)
    logger.info("Validation passed: No duplicate edges found (total edges: %d)", edge_count)
    logger.info("Graph contains %d END node(s) (multiple END nodes are allowed)", end_count)


def _ends_and_id(edge: Mapping[str, Any] | str) -> tuple[EdgeEnds, object]:
    if isinstance(edge, str):
        left, _, right = edge.partition("->")
        (source, _, source_port), (target, _, target_port) = left.strip().partition("."), right.strip().partition(".")
        return EdgeEnds(source, target, source_port or None, target_port or None), edge
    parts = (edge.get(key) for key in ("source", "target", "sourceHandle", "targetHandle"))
    return EdgeEnds(*(None if part is None else str(part) for part in parts)), edge.get("id")
