"""The Prompt node."""

from typing import Any

from wirework.sdk.context import Context
from wirework.sdk.ports import FieldDefinition, PortDefinition, UISchema
from wirework.sdk.unit import FlowUnit


class Prompt(FlowUnit):
    """Write text, with expressions such as {{ input }} filled in.

    Example: `text: "Summarise this for {{ turn.user }}: {{ input }}"`
    """

    UNIT_ID = "prompt"
    UI_LABEL = "Prompt"
    CATEGORY = "Data"
    KEYWORDS = ("template", "text", "format", "message")

    @classmethod
    def setup_interface(cls) -> UISchema:
        text = FieldDefinition("text", "Text", "string", required=True, control="text", description="What to write.")
        return UISchema(outputs=[PortDefinition("text", "Text", cls.UNIT_ID, "string")], fields=[text])

    async def run_process(self, inputs: dict[str, Any], config: dict[str, Any], context: Context) -> dict[str, Any]:
        return {"text": config["text"]}
