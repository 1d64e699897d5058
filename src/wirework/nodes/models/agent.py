from typing import Any

from wirework.agents.port import AgentRuntime
from wirework.agents.runtimes import RUNTIMES, get_runtime
from wirework.nodes.models.fields import reply_fields
from wirework.nodes.models.replying import ReplyingUnit, reply_outputs
from wirework.sdk.ports import FieldDefinition, PortDefinition, UISchema

_LINK_TOP = PortDefinition(
    "link-top",
    "Link In",
    "agent",
    "link",
    required=False,
    multiple=True,
    description="Agents that run beside this one.",
)
_OUTPUTS = [
    PortDefinition("agent", "Agent", "agent", "agent", description="The agent itself, for another node to use."),
    PortDefinition("link-bottom", "Link Out", "agent", "link", description="Agents that run beside this one."),
]
_FIELDS = [
    FieldDefinition("name", "Name", "string", description="What it is called. Unset, it is the id.", advanced=True),
    FieldDefinition("description", "Description", "string", description="What it is good for.", advanced=True),
    FieldDefinition(
        "max_steps", "Max steps", "int", 25, description="The most model calls in one turn.", minimum=1, advanced=True
    ),
    FieldDefinition(
        "runtime",
        "Runtime",
        "string",
        "adk",
        description="The library that runs it.",
        fixed=True,
        options=tuple(RUNTIMES),
        advanced=True,
    ),
]


class Agent(ReplyingUnit):
    """A model that follows your instructions and remembers its own part of the session.

    The reply comes out as text on `response`, and as JSON on `data`. Agents joined from `link-bottom` to `link-top`
    run together.
    """

    UNIT_ID = "agent"
    UI_LABEL = "Agent"
    KEYWORDS = ("ai", "assistant", "chat", "bot", "adk", "memory")

    @classmethod
    def setup_interface(cls) -> UISchema:
        return UISchema([_LINK_TOP], [*reply_outputs(cls.UNIT_ID), *_OUTPUTS], [*reply_fields(memory="own"), *_FIELDS])

    async def runtime(self, config: dict[str, Any]) -> AgentRuntime:
        return await get_runtime(config["runtime"])
