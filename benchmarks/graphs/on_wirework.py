import sys
from itertools import pairwise

from timing import report_cpu_a_node

import wirework


@wirework.node
async def add_one(input: int) -> int:
    return input + 1


@wirework.node
async def first(input: dict) -> int:
    return input["count"] + 1


def chain(length: int) -> None:
    """The start is one of the nodes, so that 10,000 is within the limit of a flow."""
    names = [f"n{index}" for index in range(1, length)]
    nodes = [{"id": name, "type": "first" if name == "n1" else "add_one"} for name in names]
    edges = [f"{a} -> {b}" for a, b in pairwise(["start.data", *names])]
    document = {"nodes": [{"id": "start", "type": "user_input"}, *nodes], "edges": edges}
    flow = wirework.load(document, nodes=[first, add_one])

    async def turn() -> int:
        return (await flow.arun(data={"count": 1})).value

    report_cpu_a_node(turn, length)


chain(int(sys.argv[1]))
