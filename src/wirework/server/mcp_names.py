"""The name that each flow has as an MCP tool."""

import hashlib

from wirework.agents.tools.base import safe_name
from wirework.runtime.library import Library
from wirework.runtime.loading import LoadedFlow


def flows_by_tool(library: Library) -> dict[str, LoadedFlow]:
    """A flow whose name is safe as it is keeps it. Another that would get the same name gets a digest too."""
    flows: dict[str, LoadedFlow] = {}
    for flow in library.valid():
        name = safe_name(flow.name)
        if name != flow.name and (name in flows or name in library.flows):
            name = f"{name[:55]}_{hashlib.sha256(flow.name.encode()).hexdigest()[:8]}"
        flows[name] = flow
    return flows
