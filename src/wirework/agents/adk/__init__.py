"""Agents on Google ADK. Importing this package does not import ADK; `load` does."""

import asyncio
import logging
import warnings

from wirework.agents.port import AgentRuntime
from wirework.agents.rehearsal import rehearse


def load() -> AgentRuntime:
    """Blocks for seconds, so call it in a thread."""
    _silence()
    from wirework.agents.adk.runtime import AdkRuntime

    runtime = AdkRuntime()
    asyncio.run(rehearse(runtime))
    return runtime


def identifier(name: str) -> str:
    """ADK wants a Python identifier other than "user"."""
    name = "".join(character if f"_{character}".isidentifier() else "_" for character in name)
    return name if name.isidentifier() and name != "user" else f"_{name}"


def _silence() -> None:
    """ADK logs each failure with its traceback and unmasked text. A run reports its own."""
    logger = logging.getLogger("google_adk")
    logger.addHandler(logging.NullHandler())
    logger.propagate = False
    warnings.filterwarnings("ignore", module=r"(google|wirework\.agents)\.adk(\.|$)")
    warnings.filterwarnings("ignore", message=r"\[(EXPERIMENTAL|WIP)\]")
