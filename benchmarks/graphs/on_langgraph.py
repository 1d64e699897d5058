import sys
from itertools import pairwise
from typing import TypedDict

from langgraph.graph import END, START, StateGraph
from timing import report_cpu_a_node


class State(TypedDict):
    count: int


async def add_one(state: State) -> State:
    return {"count": state["count"] + 1}


def chain(length: int) -> None:
    names = [f"n{index}" for index in range(length)]
    builder = StateGraph(State)
    for name in names:
        builder.add_node(name, add_one)
    for earlier, later in pairwise([START, *names, END]):
        builder.add_edge(earlier, later)
    graph = builder.compile()

    async def turn() -> int:
        return (await graph.ainvoke({"count": 0}, {"recursion_limit": length + 1}))["count"]

    report_cpu_a_node(turn, length)


chain(int(sys.argv[1]))
