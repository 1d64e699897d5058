"""Checks what expressions read, and turns `nodes.<id>` into dependencies."""

from collections.abc import Mapping

from wirework.compiler.draft import Dependency, Node
from wirework.compiler.environment import Environment
from wirework.compiler.report import Report, unset_secret
from wirework.compiler.wiring import output_named
from wirework.core import types


def drop_overridden(node: Node) -> None:
    """A wire wins, so the expression under it is never evaluated and waits for nothing."""
    for name in node.wired_ports() & node.expressions.keys():
        if not node.interface.fields[name].fixed:
            del node.expressions[name]
            node.constants[name] = node.interface.fields[name].default


def resolve_references(
    node: Node, nodes: Mapping[str, Node], broken_ids: frozenset[str], environment: Environment, report: Report
) -> None:
    for name, template in node.templates():
        path = node.field_path(name)
        where = f'The field "{name}" of "{node.id}"'
        for node_id, port in template.references:
            if node_id in broken_ids:
                continue
            if fault := _reference_fault(node_id, port, nodes, report):
                report.add("bad-expression", f"{where} {fault}", node, path)
            else:
                source = nodes[node_id]
                node.references.append(Dependency(source, port and output_named(source, port), path))
        for secret in sorted(template.secrets):
            if not environment.has_secret(secret):
                report.add("missing-secret", f"{where} {unset_secret(secret)}", node, path)


def _reference_fault(node_id: str, port: str | None, nodes: Mapping[str, Node], report: Report) -> str | None:
    source = nodes.get(node_id)
    if source is None:
        return f'reads "{node_id}", which is no node.{report.suggest(node_id, nodes, "nodes")}'
    if source.unit is None or source.unreadable:
        return None
    outputs = source.interface.outputs
    named = outputs.values() if port is None else [outputs.get(output_named(source, port))]
    if any(output is not None and types.is_data(output.gives) for output in named):
        return None
    readable = (name for name, output in outputs.items() if types.is_data(output.gives))
    remedy = report.suggest(port or "", readable, "outputs")
    return f'reads "{node_id}.{port or "output"}", which is no output of it.{remedy}'


def check_names(node: Node, report: Report) -> None:
    """`input` needs a wire, and `item` a loop. A cluster's members see what its root sees."""
    has_input = any(wire.target_port == "input" for wire in node.own_wires())
    for reader in (node, *node.members):
        for name, template in reader.templates():
            if reader is not node and reader.interface.fields[name].from_input:
                continue
            where, path = f'The field "{name}" of "{reader.id}"', reader.field_path(name)
            if node.loop is None and (used := sorted(template.names & {"item", "index"})):
                remedy = f"Wire a loop's item to it, as in each.item -> {node.id}.when."
                report.add(
                    "bad-expression", f'{where} reads {used[0]}, but "{node.id}" is in no loop. {remedy}', reader, path
                )
            if not has_input and (used := sorted(template.required_names & {"input", "meta"})):
                remedy = f"Wire something to it, as in start -> {node.id}, or read turn.message."
                message = f'{where} reads {used[0]}, but "{node.id}" has no wire on its input. {remedy}'
                report.add("missing-input", message, reader, path)
