"""Some nodes and the wires among them, as text for the clipboard."""

import re
from collections.abc import Collection
from itertools import count

from wirework.core.problems import Problem
from wirework.core.reading import parse_document
from wirework.core.reading.report import quoted
from wirework.editing.graph import Graph, GraphEdge, GraphNode, graph_of
from wirework.editing.patching import patched
from wirework.editing.renaming import with_ids
from wirework.editing.shapes import Shape
from wirework.runtime.project import Project
from wirework.runtime.request import RequestError

_NAME = "The clipboard"


class Fragment(Shape):
    nodes: list[GraphNode]
    edges: list[GraphEdge]


def copied(project: Project, graph: Graph, ids: Collection[str]) -> str:
    """The text is itself a flow file."""
    chosen = set(ids)
    if missing := chosen.difference(node.id for node in graph.nodes):
        raise RequestError("bad-request", f"There is no node {quoted(min(missing))} to copy.")
    return patched(project, _NAME, "nodes: []\n", _part(graph, chosen))


def pasted(project: Project, graph: Graph, text: str) -> Fragment:
    """What to add to the graph, with ids that are free in it."""
    document, found = parse_document(text, _NAME)
    faults = [problem for problem in found if problem.code != "unknown-field"]
    if document is None or faults or not document.nodes:
        raise _refusal(faults)
    names = [node.id for node in document.nodes]
    part = _part(graph_of(document, project.compile(document, []).nodes), set(names))
    # A wire whose node is missing would attach itself to a new node of that name.
    taken = {node.id for node in graph.nodes} | {name for edge in graph.edges for name in (edge.source, edge.target)}
    part = with_ids(part, _free_ids(names, taken), project.registry)
    return Fragment(nodes=part.nodes, edges=part.edges)


def _part(graph: Graph, ids: set[str]) -> Graph:
    nodes = [node for node in graph.nodes if node.id in ids]
    edges = [edge for edge in graph.edges if edge.source in ids and edge.target in ids]
    return Graph(name=None, description=None, nodes=nodes, edges=edges)


def _free_ids(names: list[str], taken: set[str]) -> dict[str, str]:
    used, ids = taken.union(names), {}
    for name in filter(taken.__contains__, names):
        stem = re.sub(r"_\d+$", "", name)
        ids[name] = next(free for number in count(2) if (free := f"{stem}_{number}") not in used)
        used.add(ids[name])
    return ids


def _refusal(faults: list[Problem]) -> RequestError:
    if not faults:
        return RequestError("bad-request", "The pasted text has no nodes. Copy some nodes, or the text of a flow file.")
    first = faults[0]
    code = "limit-exceeded" if first.code == "limit-exceeded" else "bad-request"
    place = f" Line {first.line}:" if first.line else ""
    return RequestError(code, f"The pasted text is not a flow.{place} {first.message}")
