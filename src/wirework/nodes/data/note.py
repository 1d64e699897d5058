"""The Note node."""

from wirework.sdk.ports import FieldDefinition, UISchema
from wirework.sdk.roles import NoteUnit


class Note(NoteUnit):
    """Leave a remark on the canvas. It has no ports and never runs, and braces in it are plain text.

    Example: `text: Refunds above 100 need approval.`
    """

    UNIT_ID = "note"
    UI_LABEL = "Note"
    CATEGORY = "Data"
    KEYWORDS = ("comment", "sticky", "remark", "documentation")

    @classmethod
    def setup_interface(cls) -> UISchema:
        # The syntax is that of code because code is never a template.
        text = FieldDefinition("text", "Text", "string", syntax="code", control="text", description="The remark.")
        return UISchema(fields=[text])
