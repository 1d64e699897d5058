"""Chat completions: OpenAI, Ollama and compatible servers."""

import json
import re
from typing import Any

import httpx2
import openai

from wirework.models.call import Draft, parameters_of, plain, schema_as_instructions
from wirework.models.chat import ChatMessage, ChatRequest
from wirework.models.endpoints import Endpoint
from wirework.models.formats.openai_chunks import CALL_FIELDS, ChunkReader
from wirework.models.formats.transport import as_failures, client_for, read_events
from wirework.models.history import FOREIGN_SIGNATURE, PORTABLE_ID, history_for

_MISTRAL_ID = re.compile(r"[A-Za-z0-9]{9}")
_USER_AGENT = f"AsyncOpenAI/Python {openai.__version__}"


class _Client(openai.AsyncOpenAI):
    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        # The SDK would add OpenAI's organisation, project and custom headers from the environment, for any server.
        return {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": _USER_AGENT}


def _make_client(endpoint: Endpoint, http: httpx2.AsyncClient) -> _Client:
    # Without a key the SDK would take OPENAI_API_KEY. Each request sets or omits the real one.
    return _Client(api_key="unused", base_url=endpoint.url, http_client=http, max_retries=0)


async def stream(endpoint: Endpoint, name: str, request: ChatRequest, quirks: frozenset[str], draft: Draft) -> None:
    client = await client_for(endpoint, _make_client)
    with as_failures(openai.APIStatusError, openai.APIError):
        opened = await client.post(
            "/chat/completions",
            body=_body(endpoint, name, request, quirks),
            options={"headers": _headers(endpoint)},
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
    reader = ChunkReader(draft)
    reader.finish(await read_events(opened.response, reader.take))


def quirks_in(complaint: str) -> set[str]:
    quirks = {word for word in ("stream_options", "reasoning_content") if word in complaint}
    if "max_tokens" in complaint and "max_completion_tokens" in complaint:
        quirks.add("max_completion_tokens")
    return quirks


def _body(endpoint: Endpoint, name: str, request: ChatRequest, quirks: frozenset[str]) -> dict[str, Any]:
    schema = request.output_schema
    # Compatible servers turn a schema into a grammar, under which the model can never call a tool.
    if schema is not None and (schema.get("type") != "object" or (request.tools and endpoint.provider != "openai")):
        request = schema_as_instructions(request)
    valid_id = _MISTRAL_ID if endpoint.is_at("mistral.ai") else PORTABLE_ID
    history = history_for(f"{endpoint.provider}:{name}", request.messages, valid_id)
    messages = [{"role": "system", "content": request.instructions}] if request.instructions else []
    messages += [_message(message, endpoint, quirks) for message in history]
    body: dict[str, Any] = {"model": name, "messages": messages, "stream": True}
    if "stream_options" not in quirks:
        body["stream_options"] = {"include_usage": True}
    if request.temperature is not None:
        body["temperature"] = request.temperature
    if request.max_tokens is not None:
        is_openai = "max_completion_tokens" in quirks or endpoint.is_at("openai.com", "openai.azure.com")
        body["max_completion_tokens" if is_openai else "max_tokens"] = request.max_tokens
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": parameters_of(t.parameters)},
            }
            for t in request.tools
        ]
    if request.output_schema is not None:
        json_schema = {"name": "output", "schema": plain(request.output_schema)}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    return body


def _message(message: ChatMessage, endpoint: Endpoint, quirks: frozenset[str]) -> dict[str, Any]:
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
    fields = plain(message.provider_fields) if message.role == "assistant" else {}
    call_fields = fields.pop(CALL_FIELDS, [])
    sent = {"role": message.role, "content": message.content, **fields}
    if not message.tool_calls:
        return sent
    if "reasoning_content" in quirks:  # The server wants it beside every call, also one that another model made.
        sent.setdefault("reasoning_content", "")
    if not call_fields and endpoint.is_at("googleapis.com"):
        call_fields = [{"extra_content": {"google": {"thought_signature": FOREIGN_SIGNATURE}}}]
    sent["content"] = message.content or None
    sent["tool_calls"] = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.arguments, ensure_ascii=False)},
            **(call_fields[position] if position < len(call_fields) else {}),
        }
        for position, call in enumerate(message.tool_calls)
    ]
    return sent


async def model_names(endpoint: Endpoint) -> list[str]:
    client = await client_for(endpoint, _make_client)
    with as_failures(openai.APIStatusError, openai.APIError):
        page: Any = await client.get("/models", options={"headers": _headers(endpoint)}, cast_to=object)
    # Some servers give a bare list, and Ollama gives null for none.
    return [model["id"] for model in (page if isinstance(page, list) else page["data"] or [])]


def _headers(endpoint: Endpoint) -> dict[str, str | openai.Omit]:
    return {**dict(endpoint.headers), "Authorization": f"Bearer {endpoint.key}" if endpoint.key else openai.Omit()}
