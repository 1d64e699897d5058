"""From a graph to the document that says it, and from that to text, which is read again before it is trusted."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from wirework.compiler.draft import Node
from wirework.compiler.wiring import output_named
from wirework.core.document import Document
from wirework.core.problems import Problem
from wirework.core.reading import document_from_dict, parse_document
from wirework.core.textfiles import unify_line_ends
from wirework.editing.graph import Graph, graph_of
from wirework.editing.patching.edges import Spelling, spellings_of
from wirework.editing.patching.line_ends import with_line_ends_of
from wirework.editing.patching.nodes import new_ids, set_key, written_node
from wirework.editing.patching.spans import json_spans, yaml_spans
from wirework.editing.patching.splicing import Splicer
from wirework.editing.patching.values import Record, Traced, same, woven
from wirework.editing.patching.writing import json_writer, yaml_writer
from wirework.runtime.project import Project
from wirework.runtime.request import RequestError

_ORDER = ("version", "name", "description", "nodes", "edges")


def patched(project: Project, file: str, text: str, graph: Graph) -> str:
    """The text, changed to read as the graph. Raises RequestError rather than give one that reads otherwise."""
    document, found = parse_document(text, file)
    if document is None:
        raise RequestError("invalid-flow", f"{file} was not saved, since it cannot be read. {found[-1]}")
    wanted = wanted_document(project, document, graph)
    if same(document.raw, wanted):
        return text
    body = text.lstrip("\ufeff")
    problems: list[Problem] = []
    for edited in _attempts(unify_line_ends(body), document.raw, wanted):
        result, problems = parse_document(edited, file)
        if result is not None and same(result.raw, wanted):
            return text[: len(text) - len(body)] + with_line_ends_of(body, edited)
    if any(problem.code == "limit-exceeded" for problem in problems):
        raise _refusal(file, problems)
    message = f"{file} was not saved: the way that it is written cannot take this change. Make it in a text editor."
    raise RequestError("invalid-flow", message)


def _attempts(text: str, old: Any, new: Any) -> Iterator[str]:
    try:
        json.loads(text, strict=False)
    except ValueError:
        top = yaml_spans(text)
        writer = yaml_writer(text, top)
    else:
        top, writer = json_spans(text), json_writer(text)
    yield (edited := Splicer(text, writer).spliced(top, old, new))
    if not edited.endswith("\n"):
        yield edited + "\n"
    # A block of text can take in the blank lines or the indented comments below it. Quoted text cannot.
    yield Splicer(text, replace(writer, uses_blocks=False)).spliced(top, old, new)


def wanted_document(project: Project, document: Document, graph: Graph) -> Record:
    """The document as plain JSON, changed to read as the graph. It is checked by compiling it."""
    file = document.source.file
    old = graph_of(document, project.compile(document, []).nodes)
    ids = new_ids(old, graph)
    wanted = Record(document.raw)
    for key in ("name", "description"):
        if getattr(graph, key) != getattr(old, key):
            set_key(wanted, key, getattr(graph, key), _ORDER)
    earlier = {
        ids[was.id]: (int(spec.path[-1]), was)
        for spec, was in zip(document.nodes, old.nodes, strict=True)
        if was.id in ids
    }
    nodes: list[tuple[int | None, Any]] = []
    for node in graph.nodes:
        index, was = earlier.pop(node.id, (None, None))
        written = () if index is None else document.raw["nodes"][index]
        nodes.append((index, written_node(node, project.registry, was, written)))
    _set_list(wanted, document, "nodes", nodes)
    spellings = spellings_of(document, old.edges, graph.edges, ids)
    while True:
        _set_list(wanted, document, "edges", [(one.was and int(one.was.path[-1]), one.value()) for one in spellings])
        if same(document.raw, wanted) and old.edges == graph.edges:
            return wanted
        result, problems = document_from_dict(wanted, file)
        if result is None or len(result.edges) != len(spellings):
            raise _refusal(file, problems)
        compiled = project.compile(result, []).nodes
        read = graph_of(result, compiled)
        if _settings(read) != _settings(graph):
            raise _refusal(file, problems)
        if not _write_out_ports(spellings, read, compiled):
            return wanted


def _settings(graph: Graph) -> list[object]:
    return [(node.id, node.type, node.position, node.label, node.retries, node.timeout) for node in graph.nodes]


def _set_list(wanted: Record, document: Document, key: str, items: Sequence[tuple[int | None, Any]]) -> None:
    """What is malformed is in no graph, and stays where it is."""
    written = document.raw.get(key)
    written = written if isinstance(written, list) else []
    hidden = set(range(len(written))) - {spec.path[-1] for spec in getattr(document, key)}
    placed = {-1 - at if origin is None else origin: (origin, item) for at, (origin, item) in enumerate(items)}
    order = woven(list(placed), range(len(written)), hidden)
    if items and not isinstance(document.raw.get(key), list | None):
        message = f'{document.source.file} was not saved, since its "{key}" is not a list. Mend that in a text editor.'
        raise RequestError("invalid-flow", message)
    if order or written:
        set_key(wanted, key, Traced([placed.get(at) or (at, written[at]) for at in order]), _ORDER)


def _write_out_ports(spellings: Sequence[Spelling], read: Graph, nodes: Sequence[Node]) -> bool:
    """Names the ports that resolved wrongly, if any did. Sources go first, since a target's port depends on them."""
    by_id = {node.id: node for node in nodes}
    pairs = list(zip(spellings, read.edges, strict=True))
    wrong = False
    for spelling, edge in pairs:
        port, source = spelling.edge.source_port, by_id.get(edge.source)
        if edge.source_port != (output_named(source, port) if source else port) and spelling.source_port != port:
            spelling.source_port, wrong = port, True
    if wrong:
        return True
    for spelling, edge in pairs:
        if spelling.edge.target_port not in (edge.target_port, spelling.target_port):
            spelling.target_port, wrong = spelling.edge.target_port, True
    return wrong


def _refusal(file: str | None, problems: Sequence[Problem]) -> RequestError:
    code = "limit-exceeded" if any(problem.code == "limit-exceeded" for problem in problems) else "invalid-flow"
    causes = " ".join(problem.message for problem in problems[:3])
    return RequestError(code, f"{file} was not saved, since it would not read as it is drawn. {causes}".strip())
