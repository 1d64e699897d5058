"""The End node."""

from typing import Any

from wirework.sdk.context import Context
from wirework.sdk.ports import FieldDefinition, UISchema
from wirework.sdk.roles import END_TEXT, EndUnit


class End(EndUnit):
    """What reaches an end is the reply. Several ends are joined by a blank line, in the order of the file."""

    UNIT_ID = "end"
    UI_LABEL = "End"
    CATEGORY = "Control"
    KEYWORDS = ("reply", "answer", "output", "respond", "finish")

    @classmethod
    def setup_interface(cls) -> UISchema:
        text = FieldDefinition(
            "text", "Text", "string", description="What to say, in place of the input.", control="text"
        )
        return UISchema(fields=[text])

    async def run_process(self, inputs: dict[str, Any], config: dict[str, Any], context: Context) -> dict[str, Any]:
        return {} if config["text"] is None else {END_TEXT: config["text"]}
