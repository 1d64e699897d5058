"""What a worker can be asked to do. An operation takes JSON arguments by name, and returns JSON."""

import contextlib
import linecache
import sys
from collections.abc import Awaitable, Callable, Iterator
from types import ModuleType
from typing import Any

from wirework.core.errors import NodeError

CODE_FILE = "<code>"
_CODE_MODULE = "__flow_code__"


def run_main(source: str, value: Any) -> Any:
    with _module_of(source) as module:
        main = getattr(module, "main", None)
        if not callable(main):
            raise NodeError("node-failed", "The code defines no function main. Add def main(input):")
        return _finished(main(value))


OPERATIONS: dict[str, Callable[..., Any]] = {"run_main": run_main}


@contextlib.contextmanager
def _module_of(source: str) -> Iterator[ModuleType]:
    """Run code from a flow as a new module. Dataclasses and pickle need to find it by name."""
    module = sys.modules[_CODE_MODULE] = ModuleType(_CODE_MODULE)
    linecache.cache[CODE_FILE] = (len(source), None, [f"{line}\n" for line in source.split("\n")], CODE_FILE)
    try:
        exec(compile(source, CODE_FILE, "exec", dont_inherit=True), vars(module))
        yield module
    finally:
        sys.modules.pop(_CODE_MODULE, None)


def _finished(result: Any) -> Any:
    if not isinstance(result, Awaitable):
        return result
    import asyncio

    async def wait() -> Any:
        return await result

    return asyncio.run(wait())
