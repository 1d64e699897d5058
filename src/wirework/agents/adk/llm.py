"""The model as ADK sees it."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from wirework.agents.adk.contents import to_content, to_messages
from wirework.models.chat import ChatReply, ChatRequest, ToolDeclaration


class HostedLlm(BaseLlm):
    """Yields only whole responses. The host streams the text, so no chunk pays for a trip through ADK."""

    call_model: Callable[[ChatRequest], Awaitable[ChatReply]]

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        yield to_response(await self.call_model(to_request(llm_request)))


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
