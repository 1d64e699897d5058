"""The Context node."""

import asyncio
from collections.abc import Iterator
from typing import Any

from wirework.core.errors import NodeError
from wirework.core.messages import StandardMessage
from wirework.nodes.data.documents import read_documents
from wirework.sdk.context import Context
from wirework.sdk.ports import FieldDefinition, PortDefinition, UISchema
from wirework.sdk.services import services_of
from wirework.sdk.unit import FieldProblem, FlowUnit, KnownFields

_BOTH = "Context has both text and a path. Keep one of them, or use two Context nodes."


class ContextText(FlowUnit):
    """Give a model something to read: text written here, a file of the project, or every file in a folder.

    Files are read on each turn, and never as templates. From a folder they come in the order of their paths, each
    under its name; one that is not text is left out, and named in the log.

    Example: `path: docs/policy.md`
    """

    UNIT_ID = "context"
    UI_LABEL = "Context"
    CATEGORY = "Data"
    KEYWORDS = ("file", "folder", "document", "read", "policy")

    @classmethod
    def setup_interface(cls) -> UISchema:
        text = FieldDefinition("text", "Text", "string", control="text", description="The text, if there is no path.")
        path = FieldDefinition(
            "path", "Path", "string", syntax="path", description="A file or folder, relative to the project."
        )
        return UISchema(outputs=[PortDefinition("text", "Text", cls.UNIT_ID, "string")], fields=[text, path])

    def check(self, config: KnownFields) -> Iterator[FieldProblem]:
        if not config.is_set("text") and not config.is_set("path"):
            yield FieldProblem(None, "Context needs text, or the path of a file or folder. Set one.", "missing-field")
        elif config.is_set("path") and config.is_set("text") and config.get("text") and config.get("path"):
            yield FieldProblem("text", _BOTH)

    async def run_process(self, inputs: dict[str, Any], config: dict[str, Any], context: Context) -> dict[str, Any]:
        if config["path"] is None:
            return {"text": config["text"] or ""}
        if config["text"]:
            raise NodeError("bad-value", _BOTH)
        place = context.resolve_path(config["path"])
        texts, left_out = await asyncio.to_thread(read_documents, services_of(context).root, place, config["path"])
        for name, reason in left_out.items():
            context.log(f"Left out {name}: {reason}")
        parts = [f"# File: {name}\n\n{text.rstrip()}" for name, text in texts.items()] if len(texts) > 1 else None
        return {"text": StandardMessage.of("\n\n".join(parts or texts.values()), {"files": list(texts)})}
