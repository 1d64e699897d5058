"""Functions that shape a message for its receiver. Each takes and gives a dict with a string `content`."""

from collections.abc import Callable
from typing import Any

Message = dict[str, Any]

AI_AGENT, STANDARD_TEXT = "AI_AGENT", "STANDARD_TEXT"
SLACK, EMAIL = "EXTERNAL_ACTION.SLACK", "EXTERNAL_ACTION.EMAIL"


def setting_of(message: Message, name: str) -> Any:
    """A key of the message itself, else of its metadata."""
    return message.get(name) or (message.get("metadata") or {}).get(name)


def transform_text_to_slack(message: Message) -> Message:
    lists = {name: setting_of(message, name) or [] for name in ("blocks", "mentions")}
    return {**message, **lists, "metadata": dict(message.get("metadata") or {})}


def transform_ai_to_slack(message: Message) -> Message:
    shaped = transform_text_to_slack(message)
    if provider := shaped["metadata"].get("provider"):
        shaped["metadata"] |= {"ai_provider": provider, "original_provider": provider}
    return shaped


def transform_text_to_email(message: Message) -> Message:
    envelope = {
        "recipients": setting_of(message, "recipients") or [],
        "priority": setting_of(message, "priority") or "normal",
    }
    return {
        **message,
        "subject": setting_of(message, "subject") or "",
        "format_type": message.get("format_type") or "text",
        "metadata": {**(message.get("metadata") or {}), **envelope},
    }


def transform_ai_to_email(message: Message) -> Message:
    """Models write Markdown."""
    shaped = transform_text_to_email(message)
    return shaped | {"format_type": "markdown"} if shaped["format_type"] == "text" else shaped


TRANSFORMATION_REGISTRY: dict[tuple[str, str], Callable[[Message], Message]] = {
    (AI_AGENT, SLACK): transform_ai_to_slack,
    (AI_AGENT, EMAIL): transform_ai_to_email,
    (STANDARD_TEXT, SLACK): transform_text_to_slack,
    (STANDARD_TEXT, EMAIL): transform_text_to_email,
}
