"""The one way in which every engine is timed. It needs nothing but the standard library."""

import asyncio
import json
import statistics
import time
from collections.abc import Awaitable, Callable

LEAST_SECONDS = 1.5
LEAST_TURNS = 5


def report_cpu_a_node(turn: Callable[[], Awaitable[int]], nodes: int) -> None:
    """Each node adds one, so a turn must give the number of nodes. Prints the median of the turns after a warm-up."""

    async def sample() -> list[float]:
        costs: list[float] = []
        while len(costs) <= LEAST_TURNS or sum(costs[1:]) < LEAST_SECONDS:
            before = time.process_time()
            total = await turn()
            costs.append(time.process_time() - before)
            assert total == nodes, total
        return costs[1:]

    print(json.dumps({"cpu_us": statistics.median(asyncio.run(sample())) / nodes * 1e6}))
