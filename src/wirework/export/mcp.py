"""An MCP node as ADK's toolset."""

from collections.abc import Sequence
from typing import Any

from wirework.agents.tools.base import safe_name
from wirework.compiler.plan import NodePlan
from wirework.core.values import text_of
from wirework.export.module import Module
from wirework.export.reading import FlowReader
from wirework.export.syntax import Code, call


def add_server(node: NodePlan, include: Sequence[str] | None, reader: FlowReader, module: Module) -> Code:
    def field(name: str) -> Any:
        return _as_text(reader.field(node, name, module))

    if command := field("command"):
        server = call(module.imported("StdioServerParameters"), command=command, args=field("args"), env=field("env"))
        connection = call(module.imported("StdioConnectionParams"), server_params=server, timeout=node.timeout)
    else:
        kind = module.imported("StreamableHTTPConnectionParams")
        connection = call(kind, url=field("url") or "", headers=field("headers"), timeout=node.timeout)
    for name in include or ():
        if safe_name(name) != name:
            module.note(node.id, f'The flow offers "{name}" as "{safe_name(name)}". ADK keeps the name of the server.')
    toolset = call(
        module.imported("McpToolset"),
        connection_params=connection,
        tool_filter=include,
        require_confirmation=node.constants["approval"] or None,
    )
    variable = module.new_name(node.id)
    module.add(f"{variable} = {toolset}", node.id)
    return Code(variable)


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: text_of(item) for key, item in value.items() if item is not None}
    return [text_of(item) for item in value] if isinstance(value, list) else value
