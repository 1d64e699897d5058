"""The model as ADK sees it."""

from collections.abc import AsyncGenerator
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.tool_context import ToolContext
from google.genai import types
from pydantic import Field

from wirework.agents.adk.contents import to_content, to_contents, to_messages, to_response_object
from wirework.agents.adk.tools import DeclaredTool
from wirework.core.values import copy_of
from wirework.models.chat import ChatReply, ChatRequest, ToolDeclaration

_SENT = {"system_instruction", "tools", "temperature", "max_output_tokens", "response_json_schema"}


class HostedLlm(BaseLlm):
    """Yields only whole responses. The host streams the text, so no chunk pays for a trip through ADK."""

    host: Any
    """An `AgentHost`, which is a protocol that Pydantic cannot check."""
    call_ids: list[str | None] = Field(default_factory=list)
    """ADK's ids for the calls in the last response, in order."""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        response = to_response(await self.host.call_model(to_request(llm_request)))
        self.call_ids[:] = [call.id for call in response.get_function_calls()]
        yield response

    async def answer_call(self, tool_context: ToolContext) -> dict[str, Any]:
        return to_response_object(await self.host.call_tool(self.call_ids.index(tool_context.function_call_id)))


def from_request(request: ChatRequest, model: str) -> LlmRequest:
    """It shares nothing with the original, so a callback may change any of it."""
    config = types.GenerateContentConfig(
        system_instruction=request.instructions or "",
        temperature=request.temperature,
        max_output_tokens=request.max_tokens,
        response_json_schema=copy_of(request.output_schema),
    )
    shown = LlmRequest(model=model, contents=to_contents(request.messages), config=config)
    shown.append_tools([DeclaredTool(tool) for tool in request.tools])
    return shown


def unsent_settings(request: LlmRequest) -> list[str]:
    return [f"config.{name}" for name, value in request.config if value is not None and name not in _SENT]


def to_request(request: LlmRequest) -> ChatRequest:
    config = request.config
    tools = (tool for tool in config.tools or () if isinstance(tool, types.Tool))
    return ChatRequest(
        messages=to_messages(request.contents),
        instructions=_instruction_text(config.system_instruction) or None,
        tools=tuple(_declaration(function) for tool in tools for function in tool.function_declarations or ()),
        temperature=config.temperature,
        max_tokens=config.max_output_tokens,
        output_schema=config.response_json_schema,
    )


def to_response(reply: ChatReply) -> LlmResponse:
    usage = reply.usage
    return LlmResponse(
        content=to_content(reply.message),
        finish_reason=types.FinishReason.MAX_TOKENS if reply.truncated else types.FinishReason.STOP,
        usage_metadata=types.GenerateContentResponseUsageMetadata(
            prompt_token_count=usage.prompt_tokens,
            candidates_token_count=usage.completion_tokens,
            total_token_count=usage.prompt_tokens + usage.completion_tokens,
        ),
    )


def _instruction_text(instruction: Any) -> str:
    if isinstance(instruction, types.Content):
        instruction = instruction.parts
    if isinstance(instruction, list):
        return "\n\n".join(map(_instruction_text, instruction))
    return (instruction.text if isinstance(instruction, types.Part) else instruction) or ""


def _declaration(function: types.FunctionDeclaration) -> ToolDeclaration:
    schema = function.parameters_json_schema
    if schema is None and function.parameters is not None:
        schema = function.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
    parameters = schema or {"type": "object", "properties": {}}
    return ToolDeclaration(function.name or "", function.description or "", parameters)
