"""Agents on Google ADK. Importing this package does not import ADK; `load` does."""

import asyncio
import logging
import warnings

from wirework.agents.port import AgentRuntime, AgentSpec
from wirework.models.chat import ChatMessage, ChatReply, ChatRequest


def load() -> AgentRuntime:
    """Blocks for seconds, so call it in a thread."""
    _silence()
    from wirework.agents.adk.runtime import AdkRuntime

    runtime = AdkRuntime()
    # ADK imports much of itself during its first turn, which would stall the loop of a real one.
    asyncio.run(runtime.run(AgentSpec("rehearsal", "none"), [ChatMessage("user", "Hello")], _Rehearsal()))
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
        return ChatReply(ChatMessage("assistant", "Hello"))
