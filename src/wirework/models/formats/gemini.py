"""Google's Gemini API."""

import base64
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, cast

import httpx2
from google import genai
from google.genai import errors, types

from wirework.models.call import Draft, Tokens, parameters_of, plain
from wirework.models.chat import ChatMessage, ChatRequest
from wirework.models.endpoints import Endpoint
from wirework.models.failures import Failure, Rejected, Unreachable, cut_short, refused
from wirework.models.formats.transport import SILENCE, certificates, client_for
from wirework.models.history import FOREIGN_SIGNATURE, NO_TEXT, history_for, spoken, system_text

_TEXT_SIGNATURE = "thought_signature"
_CALLS = "calls"
"""The provider field that lists, by position, the id and the signature that Gemini gave each call."""
_BLOCKED = {"SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE"}

# The library reads each chunk's text for itself, and then warns that a call is not text.
logging.getLogger("google_genai.types").addFilter(lambda record: "non-text parts" not in record.getMessage())


def _make_client(endpoint: Endpoint, http: httpx2.AsyncClient) -> genai.Client:
    options = types.HttpOptions(
        base_url=endpoint.url.removesuffix("/v1beta"),
        api_version="v1beta",
        timeout=int(SILENCE * 1000),
        httpx_async_client=http,
        client_args={"verify": certificates()},
    )
    return genai.Client(vertexai=False, api_key=endpoint.key, http_options=options)


async def stream(endpoint: Endpoint, name: str, request: ChatRequest, quirks: frozenset[str], draft: Draft) -> None:
    client = await client_for(endpoint, _make_client)
    contents = _contents(history_for(f"google:{name}", request.messages))
    finished = False
    try:
        chunks = await client.aio.models.generate_content_stream(model=name, contents=contents, config=_config(request))
        async with aclosing(cast(AsyncGenerator[types.GenerateContentResponse, None], chunks)):
            async for chunk in chunks:
                finished |= _take(chunk, draft)
    except errors.APIError as error:
        raise Rejected(error.code, error.details, getattr(error.response, "headers", None)) from error
    except httpx2.RequestError as error:
        raise (cut_short() if draft.text or draft.reasoning else Unreachable(error)) from error
    if not finished:
        raise cut_short()


def quirks_in(complaint: str) -> set[str]:
    return set()


def _config(request: ChatRequest) -> types.GenerateContentConfig:
    functions = [
        types.FunctionDeclaration(
            name=tool.name, description=tool.description, parameters_json_schema=parameters_of(tool.parameters)
        )
        for tool in request.tools
    ]
    return types.GenerateContentConfig(
        system_instruction=system_text(request) or None,
        temperature=request.temperature,
        max_output_tokens=request.max_tokens,
        tools=[types.Tool(function_declarations=functions)] if functions else None,
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        response_mime_type=None if request.output_schema is None else "application/json",
        response_json_schema=plain(request.output_schema),
    )


def _contents(history: list[ChatMessage]) -> list[types.ContentUnion]:
    """Roles alternate, from the user's; so the results of parallel calls share one content, as they must."""
    turns: list[tuple[str, list[types.Part]]] = []
    given_ids: set[str | None] = set()
    for message in spoken(history):
        role = "model" if message.role == "assistant" else "user"
        if not turns or turns[-1][0] != role:
            turns.append((role, []))
        given_ids.update(call["id"] for call in message.provider_fields.get(_CALLS, ()) if "id" in call)
        turns[-1][1].extend(_reply_parts(message) if role == "model" else [_user_part(message, given_ids)])
    return [types.Content(role=role, parts=parts) for role, parts in turns]


def _user_part(message: ChatMessage, given_ids: set[str | None]) -> types.Part:
    if message.role == "user":
        return types.Part(text=message.content or NO_TEXT)
    result = types.FunctionResponse(
        id=message.call_id if message.call_id in given_ids else None,
        name=message.name,
        response={"error" if message.is_error else "output": message.content},
    )
    return types.Part(function_response=result)


def _reply_parts(message: ChatMessage) -> list[types.Part]:
    fields = message.provider_fields
    signature = fields.get(_TEXT_SIGNATURE)
    parts = [types.Part(text=message.content, thought_signature=_decode(signature))] if message.content else []
    given = fields.get(_CALLS) or [{"signature": FOREIGN_SIGNATURE}]
    for position, call in enumerate(message.tool_calls):
        own = given[position] if position < len(given) else {}
        function = types.FunctionCall(id=call.id if own.get("id") == call.id else None, name=call.name)
        function.args = plain(call.arguments)
        parts.append(types.Part(function_call=function, thought_signature=_decode(own.get("signature"))))
    return parts


def _decode(signature: str | None) -> bytes | None:
    return base64.urlsafe_b64decode(signature) if signature else None


def _take(chunk: types.GenerateContentResponse, draft: Draft) -> bool:
    """True if it is the reply's last."""
    if (feedback := chunk.prompt_feedback) and feedback.block_reason:
        raise refused(f"the prompt was blocked ({feedback.block_reason.value}). {feedback.block_reason_message or ''}")
    if (usage := chunk.usage_metadata) and usage.prompt_token_count is not None:
        completion = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        draft.tokens = Tokens(usage.prompt_token_count, completion, usage.cached_content_token_count or 0)
    if not chunk.candidates:
        return False
    candidate = chunk.candidates[0]
    for part in (candidate.content.parts if candidate.content else None) or ():
        _take_part(part, draft)
    if not candidate.finish_reason:
        return False
    reason = candidate.finish_reason.value
    said = f"{reason}. {candidate.finish_message or ''}".strip()
    if reason in _BLOCKED:
        raise refused(said)
    if reason not in ("STOP", "MAX_TOKENS"):
        remedy = "Try again, or simplify the tools and the prompt."
        raise Failure(f"gave up its reply: {said}", remedy, transient=reason == "MALFORMED_FUNCTION_CALL")
    draft.truncated = reason == "MAX_TOKENS"
    return True


def _take_part(part: types.Part, draft: Draft) -> None:
    signature = base64.urlsafe_b64encode(part.thought_signature).decode() if part.thought_signature else None
    if call := part.function_call:
        draft.add_call(call.id, call.name or "", call.args)
        given: dict[str, Any] = {"id": call.id, "signature": signature}
        draft.provider_fields.setdefault(_CALLS, []).append({key: value for key, value in given.items() if value})
        return
    if signature:
        draft.provider_fields[_TEXT_SIGNATURE] = signature
    if part.text and part.thought:
        draft.reasoning.append(part.text)
    elif part.text:
        draft.say(part.text)


async def model_names(endpoint: Endpoint) -> list[str]:
    client = await client_for(endpoint, _make_client)
    try:
        models = [model async for model in await client.aio.models.list(config={"page_size": 1000})]
    except errors.APIError as error:
        raise Rejected(error.code, error.details) from error
    except httpx2.RequestError as error:
        raise Unreachable(error) from error
    chatting = (model.name for model in models if "generateContent" in (model.supported_actions or ()))
    return [name.removeprefix("models/") for name in chatting if name]
