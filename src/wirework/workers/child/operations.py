"""What a worker can be asked to do. An operation takes JSON arguments by name, and returns JSON."""

from collections.abc import Awaitable, Callable
from typing import Any

from wirework.core.errors import NodeError
from wirework.workers.child.loading import module_of
from wirework.workers.child.tools import call_tool, describe_tools


def run_main(source: str, value: Any) -> Any:
    with module_of(source) as module:
        main = getattr(module, "main", None)
        if not callable(main):
            raise NodeError("node-failed", "The code defines no function main. Add def main(input):")
        return _finished(main(value))


OPERATIONS: dict[str, Callable[..., Any]] = {
    "run_main": run_main,
    "describe_tools": describe_tools,
    "call_tool": call_tool,
}


def _finished(result: Any) -> Any:
    if not isinstance(result, Awaitable):
        return result
    import asyncio

    async def wait() -> Any:
        return await result

    return asyncio.run(wait())
