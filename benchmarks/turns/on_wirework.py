import asyncio
import inspect

from cases import INSTRUCTIONS, add, report

import wirework

NODES = [
    {"id": "start", "type": "user_input"},
    {"id": "agent", "type": "agent", "data": {"model": "openai:scripted", "instructions": INSTRUCTIONS}},
]
TOOL = {"id": "add", "type": "tool", "data": {"code": inspect.getsource(add)}}
PLAIN = wirework.load({"nodes": NODES, "edges": ["start -> agent"]})
WITH_TOOL = wirework.load({"nodes": [*NODES, TOOL], "edges": ["start -> agent", "add -> agent"]})


async def turn(case: str) -> str:
    events = (WITH_TOOL if case == "tool" else PLAIN).stream(case)
    return "".join([event["text"] async for event in events if event["type"] == "token"])


asyncio.run(report(turn))
