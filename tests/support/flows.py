"""Short ways to write a flow document in a test."""


def node(kind, options=None, **data):
    """A node without its id: fields as keywords, and keys such as `timeout` in `options`."""
    return {"type": kind, **(options or {}), **({"data": data} if data else {})}


def flow(edges, **nodes):
    """A document whose start is called `start`. `edges` is a list, or short forms between semicolons."""
    if isinstance(edges, str):
        edges = [edge.strip() for edge in edges.split(";") if edge.strip()]
    nodes = {"start": node("user_input"), **nodes}
    return {"nodes": [{"id": name, **body} for name, body in nodes.items()], "edges": list(edges)}
