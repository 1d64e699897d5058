"""Checks that a node has the wires and fields that it cannot do without."""

from wirework.compiler.draft import Node
from wirework.compiler.report import Report
from wirework.core import types


def check_complete(node: Node, report: Report) -> None:
    wired = node.wired_ports() | ({"input"} if node.donor else set())
    as_flow_node = node.runs or not node.serves
    for name in node.interface.must_be_wired:
        if name not in wired and (as_flow_node or node.is_member_port(name)):
            message = f'The input "{name}" of "{node.id}" needs a wire, as in other -> {node.id}.{name}.'
            report.add("missing-input", message, node)
    for name, field in node.interface.fields.items():
        if name in wired or name in node.unreadable or node.spec.data.get(name) is not None:
            continue
        if field.from_input:
            if node.runs and "input" not in wired:
                message = f'Node "{node.id}" has nothing to work on. Wire its input, or set its field "{name}".'
                report.add("missing-input", message, node)
        elif field.required and field.default is None and not (name in node.spec.data and types.ANY in field.takes):
            how = "Set it under data." if field.fixed else "Set it under data, or wire it."
            report.add("missing-field", f'Node "{node.id}" ({node.spec.type}) needs the field "{name}". {how}', node)
            node.unreadable.add(name)
