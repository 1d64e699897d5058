"""Turns a tool's result into what a model can read."""

from typing import TYPE_CHECKING, Any

from wirework.agents.tools.mcp.servers import mcp_error
from wirework.core.values import check_size, parse_json, text_of

if TYPE_CHECKING:
    from mcp.types import CallToolResult, ContentBlock


def value_of(result: "CallToolResult") -> Any:
    texts = [_text(block) for block in result.content]
    text, data = "\n".join(texts), result.structured_content
    check_size(text)
    if result.is_error:
        raise mcp_error(text or ("The tool failed, and gave no reason." if data is None else text_of(data)))
    if data is None:
        return text
    # The SDKs put a value that is not an object under "result".
    if isinstance(data, dict) and list(data) == ["result"] and _repeats(texts, data["result"]):
        return data["result"]
    return data if not text or _repeats(texts, data) else {"text": text, "data": data}


def _repeats(texts: list[str], value: Any) -> bool:
    """Whether the text only spells the value again, as it does for the sake of older clients."""
    if len(texts) == 1 and _spells(texts[0], value):
        return True
    items = [] if value is None else value
    return isinstance(items, list) and len(items) == len(texts) and all(map(_spells, texts, items))


def _spells(text: str, value: Any) -> bool:
    try:
        return bool(text == value or parse_json(text) == value)
    except ValueError:
        return False


def _text(block: "ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[{block.name}]({block.uri}) {block.description or ''}".rstrip()
    if block.type != "resource":
        return _left_out(block.mime_type, block.data)
    resource = block.resource
    if hasattr(resource, "text"):
        return f"{resource.uri}:\n{resource.text}"
    return f"{resource.uri}: {_left_out(resource.mime_type, resource.blob)}"


def _left_out(kind: str | None, base64: str) -> str:
    return f"[{kind or 'binary data'}, {len(base64.rstrip('=')) * 3 // 4} bytes, not shown]"
