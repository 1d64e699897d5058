"""Points the nodes that call a flow at its new file."""

import posixpath

from wirework.compiler.interface import interface_of
from wirework.editing.graph import Graph, GraphNode
from wirework.sdk.registry import Registry


def with_calls_moved(graph: Graph, file: str, new_file: str, registry: Registry) -> Graph:
    """The two files are in one folder, so the way to it stays as it was written."""

    def moved(node: GraphNode) -> GraphNode:
        unit = registry.get(node.type)
        fields = interface_of(unit).fields if unit else {}
        paths = {
            name: posixpath.join(posixpath.dirname(written), posixpath.basename(new_file))
            for name, field in fields.items()
            if field.syntax == "flow"
            and isinstance(written := node.data.get(name), str)
            and posixpath.normpath(written) == file
        }
        return node.model_copy(update={"data": node.data | paths})

    return graph.model_copy(update={"nodes": [moved(node) for node in graph.nodes]})
