"""The LLM node."""

from wirework.nodes.models.fields import reply_fields
from wirework.nodes.models.replying import ReplyingUnit, reply_outputs
from wirework.sdk.ports import UISchema


class Llm(ReplyingUnit):
    """Ask a model once, with nothing but the instructions and the prompt that you wrote.

    The reply comes out as text on `response`, and as JSON on `data`. Set `output_schema` to require a shape.
    """

    UNIT_ID = "llm"
    UI_LABEL = "LLM"
    KEYWORDS = ("ai", "chat", "completion", "generate", "summarise", "extract", "structured output")

    @classmethod
    def setup_interface(cls) -> UISchema:
        return UISchema(outputs=reply_outputs(cls.UNIT_ID), fields=reply_fields(memory="none"))
