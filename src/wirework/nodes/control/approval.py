"""The Approval node."""

from typing import Any

from wirework.core.messages import StandardMessage
from wirework.sdk.context import Context
from wirework.sdk.ports import FieldDefinition, PortDefinition, UISchema
from wirework.sdk.unit import FlowUnit


class Approval(FlowUnit):
    """Pause the run until a person approves or rejects the input. Other branches go as far as they can.

    An answer may send a value, which `approved` gives in place of the input. Both outputs have the answer's comment as
    `meta.comment`, or null.

    Example: `question: "Send this reply? {{ input }}"`
    """

    UNIT_ID = "approval"
    UI_LABEL = "Approval"
    CATEGORY = "Control"
    KEYWORDS = ("human", "review", "confirm", "pause", "ask", "gate")
    BRANCHES = True

    @classmethod
    def setup_interface(cls) -> UISchema:
        question = FieldDefinition(
            "question", "Question", "string", description="What the person is asked. The default quotes the input."
        )
        names = ("approved", "rejected")
        outputs = [PortDefinition(name, name.title(), cls.UNIT_ID, passes_input=True) for name in names]
        return UISchema(outputs=outputs, fields=[question])

    async def run_process(self, inputs: dict[str, Any], config: dict[str, Any], context: Context) -> dict[str, Any]:
        incoming = context.message
        answer = await context.pause("answer", config["question"] or _default_question(incoming), inputs.get("input"))
        sent = incoming or StandardMessage.of(None)
        if answer.approved and answer.has_value:
            sent = _edited(sent, answer.value)
        commented = StandardMessage(sent.content, {"comment": answer.comment}, sent.format_type)
        return {"approved" if answer.approved else "rejected": commented}


def _default_question(incoming: StandardMessage | None) -> str:
    return f"Approve this? {incoming.content}" if incoming and incoming.content else "Approve, and go on?"


def _edited(original: StandardMessage, value: Any) -> StandardMessage:
    # Edited Markdown or HTML is still that.
    if isinstance(value, str) and original.format_type != "json":
        return StandardMessage(value, {}, original.format_type)
    return StandardMessage.of(value)
