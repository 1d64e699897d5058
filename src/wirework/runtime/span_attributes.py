"""Runs in the words of OpenTelemetry's conventions for generative AI."""

from collections.abc import Iterable, Iterator
from typing import Any

from wirework.agents.calls import ModelCall
from wirework.models.chat import ChatMessage

_PROVIDERS = {"google": "gcp.gemini", "mistral": "mistral_ai", "xai": "x_ai"}


def model_facts(call: ModelCall) -> dict[str, Any]:
    facts = {
        "gen_ai.provider.name": _PROVIDERS.get(call.model.provider, call.model.provider),
        "gen_ai.request.model": call.model.name,
        "gen_ai.request.temperature": call.request.temperature,
        "gen_ai.request.max_tokens": call.request.max_tokens,
    }
    if (reply := call.reply) is None:
        return facts
    return facts | {
        "gen_ai.usage.input_tokens": reply.usage.prompt_tokens,
        "gen_ai.usage.output_tokens": reply.usage.completion_tokens,
        "gen_ai.response.finish_reasons": [_finish_reason(call)],
        "wirework.cost": reply.usage.cost,
    }


def model_content(call: ModelCall) -> dict[str, Any]:
    content = {"gen_ai.input.messages": messages(call.request.messages)}
    if call.request.instructions:
        content["gen_ai.system_instructions"] = [{"type": "text", "content": call.request.instructions}]
    if call.reply is not None:
        ending = {"finish_reason": _finish_reason(call)}
        content["gen_ai.output.messages"] = [said | ending for said in messages([call.reply.message])]
    return content


def messages(said: Iterable[ChatMessage]) -> list[dict[str, Any]]:
    return [{"role": message.role, "parts": list(_parts(message))} for message in said]


def _parts(message: ChatMessage) -> Iterator[dict[str, Any]]:
    if message.role == "tool":
        yield {"type": "tool_call_response", "id": message.call_id, "response": message.content}
    elif message.content:
        yield {"type": "text", "content": message.content}
    for call in message.tool_calls:
        yield {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments}


def _finish_reason(call: ModelCall) -> str:
    assert call.reply is not None
    return "length" if call.reply.truncated else "tool_call" if call.reply.message.tool_calls else "stop"
