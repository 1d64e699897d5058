"""Imports that take seconds, kept off the event loop."""

import asyncio
from importlib import import_module
from types import ModuleType

# sys.modules will not do: it also lists a module that another thread is still importing.
_imported: dict[str, ModuleType] = {}


async def import_off_loop(name: str, *companions: str) -> ModuleType:
    """`companions` are modules that it would import on first use."""
    if name not in _imported:
        modules = await asyncio.to_thread(lambda: [import_module(each) for each in (name, *companions)])
        _imported[name] = modules[0]
    return _imported[name]
