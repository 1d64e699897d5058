"""The runtimes behind the agent port. Their libraries take seconds to import, so each is loaded on first use."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from wirework.agents import adk
from wirework.agents.port import AgentRuntime

RUNTIMES: dict[str, Callable[[], AgentRuntime]] = {"adk": adk.load}


async def get_runtime(name: str) -> AgentRuntime:
    loading = _loading(name)
    # Shielded, because other runs wait for the same load.
    return loading.result() if loading.done() else await asyncio.shield(asyncio.wrap_future(loading))


@functools.cache
def _loading(name: str) -> Future[AgentRuntime]:
    pool = ThreadPoolExecutor(1, f"load-{name}")
    loading = pool.submit(RUNTIMES[name])
    pool.shutdown(wait=False)
    return loading
