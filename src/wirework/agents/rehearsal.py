"""A library imports much of itself during its first turn, which would stall the event loop of a real one."""

from wirework.agents.port import AgentRuntime, AgentSpec
from wirework.models.chat import ChatMessage, ChatReply, ChatRequest, ToolCall, ToolDeclaration


async def rehearse(runtime: AgentRuntime, *, as_team: bool = False) -> None:
    tools = [ToolDeclaration("greet", "", {"type": "object"})]
    spec = AgentSpec("rehearsal", "none", tools=tools, sub_agents=["greet"] if as_team else [])
    await runtime.run(spec, [ChatMessage("user", "Hello")], _Prompter())


class _Prompter:
    async def call_model(self, request: ChatRequest) -> ChatReply:
        calls = (ToolCall("1", "greet", {}),) if len(request.messages) == 1 else ()
        return ChatReply(ChatMessage("assistant", "Hello", calls))

    async def call_tool(self, position: int) -> ChatMessage:
        return ChatMessage("tool", "Hello", call_id="1", name="greet")
