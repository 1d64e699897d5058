"""The model, and a team's members, as Agno sees them."""

import json
from typing import Any, NoReturn

from agno.models.base import Model
from agno.models.message import Message
from agno.models.response import ModelResponse

from wirework.agents.agno.turn import OURS, Turn
from wirework.agents.port import AgentSpec
from wirework.models.chat import ChatRequest

DELEGATE = "delegate_task_to_member"
"""The tool that Agno gives a team's leader."""
OTHER = "wirework.other"
"""Takes the calls that Agno has no function for, which the host answers too. No tool's name has a dot."""


class _WholeReplies(Model):
    """The host streams the text, so Agno needs only `ainvoke`."""

    def __init__(self, name: str, turn: Turn) -> None:
        super().__init__(id=name, provider="Wirework")
        self._turn = turn

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("This model gives only whole replies, asynchronously.")

    invoke = invoke_stream = ainvoke_stream = _parse_provider_response = _parse_provider_response_delta = _refuse


class HostedModel(_WholeReplies):
    """Offers the tools as the author declared them. Agno would sort them, and offer one tool for all members."""

    def __init__(self, spec: AgentSpec, turn: Turn) -> None:
        super().__init__(spec.model, turn)
        self._spec = spec
        self.own_tools = {tool.name: tool for tool in spec.tools if tool.name not in (*spec.sub_agents, DELEGATE)}

    async def ainvoke(self, messages: list[Message], **_: Any) -> ModelResponse:
        spec, (system, *conversation) = self._spec, messages
        request = ChatRequest(
            self._turn.from_agno(conversation),
            system.get_content_string() or None,
            tuple(spec.tools),
            spec.temperature,
            spec.max_tokens,
            spec.output_schema,
        )
        reply = await self._turn.call_model(request)
        calls = [self._call(call.name, self._turn.ticket(position)) for position, call in enumerate(reply.tool_calls)]
        return ModelResponse(role="assistant", content=reply.content, tool_calls=calls, provider_data={OURS: reply})

    def _call(self, name: str, ticket: str) -> dict[str, Any]:
        """The arguments stay with the host. Agno would turn "none" into null, and pause at some of its own names."""
        if name in self._spec.sub_agents:
            function = {"name": DELEGATE, "arguments": json.dumps({"member_id": member_id(name), "task": ticket})}
        else:
            function = {"name": name if name in self.own_tools else OTHER, "arguments": "{}"}
        return {"id": ticket, "type": "function", "function": function}


class MemberModel(_WholeReplies):
    """Hands a member's task to the host, which runs the sub-agent as a node with its own approval and journal."""

    async def ainvoke(self, messages: list[Message], **_: Any) -> ModelResponse:
        return ModelResponse(role="assistant", content=await self._turn.call_tool(messages[-1].get_content_string()))


def member_id(name: str) -> str:
    """Agno would read a bare "none" or "true" as a value."""
    return f"member-{name}"
