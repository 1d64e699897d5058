"""Tools as ADK sees them."""

from collections.abc import Awaitable, Callable
from typing import Any

from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from wirework.core.values import copy_of
from wirework.models.chat import ToolDeclaration


class DeclaredTool(BaseTool):
    """What a callback is shown of a tool. It cannot be run from there, which would go round the journal."""

    def __init__(self, declaration: ToolDeclaration) -> None:
        super().__init__(name=declaration.name, description=declaration.description)
        self._parameters = declaration.parameters

    def _get_declaration(self) -> types.FunctionDeclaration:
        schema = copy_of(dict(self._parameters))
        return types.FunctionDeclaration(name=self.name, description=self.description, parameters_json_schema=schema)

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        raise NotImplementedError("A callback cannot run a tool. Return None from before_tool to let it run.")


class HostedTool(DeclaredTool):
    def __init__(self, declaration: ToolDeclaration, answer: Callable[[ToolContext], Awaitable[Any]]) -> None:
        super().__init__(declaration)
        self._answer = answer

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        return await self._answer(tool_context)
