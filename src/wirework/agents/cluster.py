"""Runs an agent with all that hangs on it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wirework.agents.asking import Accepted, Question, Refusal, ask
from wirework.agents.bounds import silenced
from wirework.agents.hooks import Hooks
from wirework.agents.host import Host
from wirework.agents.port import AgentRuntime
from wirework.agents.tools.calling import ToolCalls
from wirework.agents.tools.toolbox import open_toolbox
from wirework.core.errors import NodeError
from wirework.models.chat import ChatMessage
from wirework.sdk.role_contexts import ClusterContext


async def run_cluster(
    question: Question[Any], runtime: AgentRuntime, givers: Sequence[Any], hooks: Hooks, context: ClusterContext
) -> Accepted[Any]:
    """The agent's own two callbacks run once, however often the model has to be asked again."""
    if (text := await hooks.before_agent(question.opening)) is not None:
        answer = _replaced(text, [], question, "before_agent")
    else:
        toolbox = await open_toolbox(givers, context)
        tools = tuple(offer.declaration for offer in toolbox.values())
        sub_agents = tuple(name for name, offer in toolbox.items() if offer.tool.is_agent)
        spec = replace(question.spec, tools=tools, sub_agents=sub_agents)
        host = Host(runtime, spec, question.calls, ToolCalls(toolbox, hooks, context), hooks)
        with silenced(hooks.screens_text):
            answer = await ask(question, host.converse)
        if (text := await hooks.after_agent([*question.opening, *answer.said])) is not None:
            answer = _replaced(text, answer.said[:-1], question, "after_agent")
    hooks.finish()
    return answer


def _replaced(text: str, steps: list[ChatMessage], question: Question[Any], kind: str) -> Accepted[Any]:
    try:
        return Accepted(text, question.form.read(text), [*steps, ChatMessage("assistant", text)])
    except Refusal as refusal:
        message = f'The reply of the {kind} callback {refusal}. Return JSON that meets "output_schema".'
        raise NodeError("callback-failed", message) from None
