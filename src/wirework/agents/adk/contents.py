"""Our messages as ADK's contents, and back, with nothing lost on the way."""

import uuid
from collections.abc import Iterable
from typing import Any

from google.adk.events.event import Event
from google.genai.types import Content, FunctionCall, FunctionResponse, Part

from wirework.core.values import copy_of, text_of
from wirework.models.chat import ChatMessage, Role, ToolCall

# What ADK has no field for travels in a part's metadata, under this key.
_OURS = "wirework"
_ROLES: dict[str | None, Role] = {"model": "assistant", "system": "system"}


def to_contents(messages: Iterable[ChatMessage]) -> list[Content]:
    """The results of one message's calls share a content, as they do when ADK makes them."""
    contents: list[Content] = []
    unanswered: list[Part] = []
    results: list[Part] = []
    for message in messages:
        if message.role == "tool":
            results.append(_result_part(message, unanswered))
            if len(results) > 1:
                contents.pop()
            contents.append(Content(role="user", parts=list(results)))
        else:
            contents.append(to_content(message))
            unanswered = [part for part in contents[-1].parts or () if part.function_call]
            results = []
    return contents


def to_events(contents: Iterable[Content], agent: str) -> list[Event]:
    def is_agents(content: Content) -> bool:
        return content.role == "model" or any(part.function_response for part in content.parts or ())

    return [Event(author=agent if is_agents(content) else "user", content=content) for content in contents]


def to_response_object(result: ChatMessage) -> dict[str, Any]:
    return {"error" if result.is_error else "result": result.content}


def to_content(message: ChatMessage) -> Content:
    """Any message but a tool's result."""
    parts = [Part(text=message.content)] if message.content else []
    parts += map(_call_part, message.tool_calls)
    # ADK drops an empty message unless it is signed.
    parts = parts or [Part(text="", thought_signature=b"empty")]
    if message.model or message.provider_fields:
        origin = {"model": message.model, "provider_fields": copy_of(dict(message.provider_fields))}
        parts[0].part_metadata = {_OURS: _ours(parts[0]) | origin}
    return Content(role="model" if message.role == "assistant" else message.role, parts=parts)


def _call_part(call: ToolCall) -> Part:
    # ADK pairs calls with results by id over the whole session, but some providers use the same ids in every reply.
    unique = FunctionCall(id=uuid.uuid4().hex, name=call.name, args=copy_of(call.arguments))
    return Part(function_call=unique, part_metadata={_OURS: {"id": call.id, "malformed": call.malformed}})


def _result_part(message: ChatMessage, unanswered: list[Part]) -> Part:
    place = next((place for place, part in enumerate(unanswered) if _ours(part)["id"] == message.call_id), None)
    call = None if place is None else unanswered.pop(place).function_call
    response = to_response_object(message)
    call_id = call.id if call else message.call_id
    return Part(function_response=FunctionResponse(id=call_id, name=message.name, response=response))


def to_messages(contents: Iterable[Content]) -> list[ChatMessage]:
    messages = []
    provider_ids: dict[str | None, str] = {}
    for content in contents:
        parts = [part for part in content.parts or () if not part.thought]
        messages += [_result(part.function_response, provider_ids) for part in parts if part.function_response]
        if spoken := [part for part in parts if not part.function_response]:
            messages.append(_message(_ROLES.get(content.role, "user"), spoken, provider_ids))
    return messages


def _message(role: Role, parts: list[Part], provider_ids: dict[str | None, str]) -> ChatMessage:
    calls = []
    for part in parts:
        if call := part.function_call:
            provider_ids[call.id] = _ours(part).get("id", call.id or "")
            calls.append(
                ToolCall(provider_ids[call.id], call.name or "", call.args or {}, _ours(part).get("malformed"))
            )
    origin = next((ours for ours in map(_ours, parts) if "model" in ours), {})
    text = "".join(part.text or "" for part in parts)
    fields = origin.get("provider_fields", {})
    return ChatMessage(role, text, tuple(calls), model=origin.get("model"), provider_fields=fields)


def _result(result: FunctionResponse, provider_ids: dict[str | None, str]) -> ChatMessage:
    """ADK's results are objects: a lone `result` key holds any other value, and a lone `error` key a failure."""
    response = result.response or {}
    keys = list(response)
    text = text_of(response[keys[0]] if keys in (["result"], ["error"]) else response)
    call_id = provider_ids.get(result.id, result.id)
    return ChatMessage("tool", text, call_id=call_id, name=result.name, is_error=keys == ["error"])


def _ours(part: Part) -> dict[str, Any]:
    return dict((part.part_metadata or {}).get(_OURS, {}))
