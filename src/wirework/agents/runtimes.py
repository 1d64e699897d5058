"""The runtimes behind the agent port. Their libraries take seconds to import, so each is loaded on first use."""

import asyncio
import functools
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from wirework.agents import adk
from wirework.agents.port import AgentHost, AgentRuntime, AgentSpec
from wirework.models.chat import ChatMessage, ChatRequest

RUNTIMES: dict[str, Callable[[], AgentRuntime]] = {"adk": adk.load}


class SingleCall:
    """No agent library at all: one request, and its answer."""

    async def run(self, spec: AgentSpec, messages: Sequence[ChatMessage], host: AgentHost) -> list[ChatMessage]:
        request = ChatRequest(messages, spec.instructions, (), spec.temperature, spec.max_tokens, spec.output_schema)
        reply = await host.call_model(request)
        # No tool was offered, and a call remembered without its result would spoil every later request.
        return [replace(reply.message, tool_calls=())]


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
