"""Turns whatever ended a node into its status."""

import asyncio
from pathlib import Path

from wirework.engine.records import NodeStatus
from wirework.sdk.failures import failure_of
from wirework.sdk.signals import NodeFailure, Paused


class RunAborted(BaseException):
    """The run cannot go on in this process, for no fault of a node. No error wire or retry catches it."""


def describe_ending(ending: BaseException, path: str, root: Path) -> tuple[NodeStatus, NodeFailure | None]:
    if isinstance(ending, Paused):
        return "paused", None
    if isinstance(ending, asyncio.CancelledError | KeyboardInterrupt | GeneratorExit | RunAborted):
        return "cancelled", None
    return "failed", failure_of(ending, path, root)
