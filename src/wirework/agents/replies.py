"""Reading a model's whole reply: its reasoning, its wrapper and its JSON."""

import re
from typing import Any

from wirework.core.errors import NodeError
from wirework.core.values import parse_json

THINK_OPEN = "<think>"
THINK_CLOSE = "</think>"

# Actions read these from the metadata, so a model that set them would choose who is written to.
_FORBIDDEN_KEYS = frozenset({"recipients", "channel", "mentions", "blocks"})
_FENCE_OPENING = re.compile(r"(`{3,}|~{3,})(?:[ \t]*[\w+.-]*[ \t]*\r?\n|json\b)?", re.IGNORECASE)


def split_reasoning(text: str) -> tuple[str, str]:
    """The `<think>` block that opens a reply, and the rest. A block that never closes is all reasoning."""
    opening = text.lstrip()
    if not opening.startswith(THINK_OPEN):
        return "", text
    reasoning, _, rest = opening.removeprefix(THINK_OPEN).partition(THINK_CLOSE)
    return reasoning.strip(), rest.lstrip()


def unfenced(text: str) -> str:
    """What is inside one outer code fence, else the text, without the white space around it."""
    text = text.strip()
    opening = _FENCE_OPENING.match(text)
    if opening is None or not text.endswith(opening[1], opening.end()):
        return text
    return text[opening.end() :].rstrip(opening[1][0]).strip()


def _parse(text: str) -> Any:
    try:
        return parse_json(text)
    except NodeError:
        raise ValueError("it is nested too deeply") from None


def json_in(text: str) -> Any:
    """The whole reply as JSON, bare or in one outer code fence. Raises ValueError."""
    return _parse(unfenced(text))


def data_of(text: str) -> Any:
    try:
        return json_in(text)
    except ValueError:
        return None


def unwrapped(text: str) -> tuple[str, dict[str, Any]] | None:
    """If the reply is a wrapper: the text in it, and those of its other keys that may join the metadata."""
    try:
        wrapper = _parse(text.strip())
    except ValueError:
        return None
    if not isinstance(wrapper, dict):
        return None
    for key in ("response", "content", "text") if len(wrapper) == 1 else ("response",):
        if isinstance(wrapper.get(key), str):
            content = wrapper.pop(key)
            return content, {name: value for name, value in wrapper.items() if name not in _FORBIDDEN_KEYS}
    return None
