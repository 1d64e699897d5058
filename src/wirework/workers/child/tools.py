"""Describing and calling the functions of a flow's `source`, or of a project's `file`."""

import inspect
import sys
from contextlib import AbstractContextManager
from pathlib import Path
from types import ModuleType
from typing import Any

from wirework.core.errors import NodeError
from wirework.sdk.project_imports import is_project_file
from wirework.workers.child.loading import module_at, module_of


def describe_tools(source: str | None = None, file: str | None = None) -> dict[str, Any]:
    """Each function's description, or its `problem`; and the project's files that these came from."""
    from wirework.workers.source import public_names

    root = Path.cwd()
    with _loaded(source, file) as module:
        names = _offered_by(module) if source is None else public_names(source)
        members = {name: getattr(module, name, None) for name in names}
        tools = [
            _describe(name, each) for name, each in members.items() if callable(each) and not inspect.isclass(each)
        ]
        files = {inspect.getattr_static(each, "__file__", None) for each in list(sys.modules.values())}
        own = [str(root / each) for each in files if isinstance(each, str) and is_project_file(root / each, root)]
        return {"tools": tools, "files": own}


def call_tool(name: str, values: dict[str, Any], source: str | None = None, file: str | None = None) -> Any:
    from wirework.workers.functions import TypedFunction, as_json, settled

    with _loaded(source, file) as module:
        if not callable(function := getattr(module, name, None)):
            raise NodeError("node-failed", f'The code no longer defines "{name}".')
        result = TypedFunction(name, function).bind(values)()
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            import asyncio

            result = asyncio.run(settled(result))
        return as_json(result)


def _loaded(source: str | None, file: str | None) -> AbstractContextManager[ModuleType]:
    return module_of(source or "") if file is None else module_at(file)


def _offered_by(module: ModuleType) -> list[str]:
    if (listed := getattr(module, "__all__", None)) is not None:
        if missing := [name for name in listed if not hasattr(module, name)]:
            raise NodeError("bad-code", f'__all__ lists "{missing[0]}", which the module lacks. Define or remove it.')
        return list(listed)
    return [
        name
        for name, member in vars(module).items()
        if not name.startswith("_")
        and callable(member)
        and inspect.isfunction(written := inspect.unwrap(member))
        and written.__module__ == module.__name__
    ]


def _describe(name: str, function: Any) -> dict[str, Any]:
    from wirework.workers.functions import TypedFunction

    try:
        return TypedFunction(name, function).describe()
    except NodeError as error:
        return {"name": name, "problem": error.message}
