"""Agents on Google ADK. Importing this package does not import ADK; `load` does."""

import asyncio
import logging
import warnings

from wirework.agents.port import AgentRuntime, AgentSpec
from wirework.models.chat import ChatMessage, ChatReply, ChatRequest, ToolCall, ToolDeclaration


def load() -> AgentRuntime:
    """Blocks for seconds, so call it in a thread."""
    _silence()
    from wirework.agents.adk.runtime import AdkRuntime

    runtime = AdkRuntime()
    # ADK imports much of itself during its first turn, which would stall the loop of a real one.
    spec = AgentSpec("rehearsal", "none", tools=[ToolDeclaration("greet", "", {"type": "object"})])
    asyncio.run(runtime.run(spec, [ChatMessage("user", "Hello")], _Rehearsal()))
    return runtime


def _silence() -> None:
    """ADK logs each failure with its traceback and unmasked text. A run reports its own."""
    logger = logging.getLogger("google_adk")
    logger.addHandler(logging.NullHandler())
    logger.propagate = False
    warnings.filterwarnings("ignore", module=r"(google|wirework\.agents)\.adk(\.|$)")
    warnings.filterwarnings("ignore", message=r"\[(EXPERIMENTAL|WIP)\]")


class _Rehearsal:
    async def call_model(self, request: ChatRequest) -> ChatReply:
        calls = (ToolCall("1", "greet", {}),) if len(request.messages) == 1 else ()
        return ChatReply(ChatMessage("assistant", "Hello", calls))

    async def call_tool(self, position: int) -> ChatMessage:
        return ChatMessage("tool", "Hello", call_id="1", name="greet")
