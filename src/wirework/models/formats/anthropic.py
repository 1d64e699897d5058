"""Anthropic's Messages API."""

import re
from dataclasses import replace
from typing import Any

import anthropic
import httpx2

from wirework.models.call import Draft, parameters_of, plain, schema_as_instructions
from wirework.models.chat import ChatMessage, ChatRequest
from wirework.models.endpoints import Endpoint
from wirework.models.formats.anthropic_events import BLOCKS, THINKING, EventReader
from wirework.models.formats.transport import as_failures, client_for, read_events
from wirework.models.history import NO_TEXT, history_for, spoken, system_text

DEFAULT_MAX_TOKENS = 8192
# The SDK asks for a later version of the API, which refuses any temperature.
_WITH_TEMPERATURE = {"anthropic-version": "2023-06-01"}


def _make_client(endpoint: Endpoint, http: httpx2.AsyncClient) -> anthropic.AsyncAnthropic:
    url = re.sub(r"/v1$", "", endpoint.url)
    return anthropic.AsyncAnthropic(api_key=endpoint.key, base_url=url, http_client=http, max_retries=0)


async def stream(endpoint: Endpoint, name: str, request: ChatRequest, quirks: frozenset[str], draft: Draft) -> None:
    client = await client_for(endpoint, _make_client)
    with as_failures(anthropic.APIStatusError, anthropic.APIError):
        opened = await client.post(
            "/v1/messages",
            body=_body(name, request),
            options={"headers": {} if request.temperature is None else _WITH_TEMPERATURE},
            cast_to=object,
            stream=True,
            stream_cls=anthropic.AsyncStream[object],
        )
    reader = EventReader(draft)
    await read_events(opened.response, reader.take)
    reader.finish()


def quirks_in(complaint: str) -> set[str]:
    return set()


def _body(name: str, request: ChatRequest) -> dict[str, Any]:
    body: dict[str, Any] = {"model": name, "max_tokens": request.max_tokens or DEFAULT_MAX_TOKENS, "stream": True}
    if request.output_schema is not None and (schema := _closed(plain(request.output_schema))):
        body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
    else:
        request = schema_as_instructions(request)
    if system := system_text(request):
        body["system"] = system
    body["messages"] = _messages(history_for(f"anthropic:{name}", request.messages))
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": parameters_of(tool.parameters)}
            for tool in request.tools
        ]
    return body


def _closed(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema in the API's subset, where objects have only the keys they list. None if that would lose data."""
    if _has_free_keys(schema):
        return None
    try:
        return anthropic.transform_schema(schema)
    except (ValueError, TypeError, AssertionError):
        return None


def _has_free_keys(schema: Any) -> bool:
    if isinstance(schema, list):
        return any(map(_has_free_keys, schema))
    if not isinstance(schema, dict):
        return False
    kind = schema.get("type")
    if kind == "object" or (isinstance(kind, list) and "object" in kind):
        listed = set(schema.get("properties") or ())
        unlisted = schema.get("additionalProperties") or schema.get("patternProperties")
        if not listed or unlisted or not listed.issuperset(schema.get("required", ())):
            return True
    return any(map(_has_free_keys, schema.values()))


def _messages(history: list[ChatMessage]) -> list[dict[str, Any]]:
    """Roles alternate, from the user's; so the results of parallel calls share one message, as they must."""
    turns: list[dict[str, Any]] = []
    said = spoken(history)
    if said[-1].role == "assistant":  # The API refuses white space at the end of a reply that it is to go on with.
        said[-1] = replace(said[-1], content=said[-1].content.rstrip())
    for message in said:
        role = "assistant" if message.role == "assistant" else "user"
        if not turns or turns[-1]["role"] != role:
            turns.append({"role": role, "content": []})
        turns[-1]["content"] += _reply_blocks(message) if role == "assistant" else [_user_block(message)]
    return turns


def _user_block(message: ChatMessage) -> dict[str, Any]:
    if message.role == "user":
        return {"type": "text", "text": message.content if message.content.strip() else NO_TEXT}
    block = {"type": "tool_result", "tool_use_id": message.call_id, "content": message.content}
    return {**block, "content": message.content or NO_TEXT, "is_error": True} if message.is_error else block


def _reply_blocks(message: ChatMessage) -> list[dict[str, Any]]:
    calls = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in message.tool_calls]
    written: list[dict[str, Any]] = plain(message.provider_fields.get(BLOCKS, ()))
    same_text = "".join(block.get("text", "") for block in written) == message.content
    if written and same_text and [block for block in written if block["type"] == "tool_use"] == calls:
        return [block for block in written if block["type"] != "text" or block["text"].strip()]
    text = [{"type": "text", "text": message.content}] if message.content.strip() else []
    return [*(block for block in written if block["type"] in THINKING), *text, *calls]


async def model_names(endpoint: Endpoint) -> list[str]:
    client = await client_for(endpoint, _make_client)
    with as_failures(anthropic.APIStatusError, anthropic.APIError):
        return [model.id async for model in client.models.list(limit=1000)]
