"""The envelope that every value travels in."""

import json
from dataclasses import dataclass, field
from typing import Any

from wirework.core.values import check_nesting, check_size, json_text

FORMATS = ("text", "json", "html", "markdown")

_UNPARSED: Any = object()
_SHORT = 2**63
# For our own text, which has no white space to skip.
_decode = json.JSONDecoder().raw_decode


@dataclass(slots=True)
class StandardMessage:
    """A value with what is known of it. With `format_type` "json", `content` is the value's JSON text."""

    content: str
    metadata: dict[str, Any] = field(default_factory=dict)
    format_type: str = "text"
    source_node: str | None = None
    timestamp: str | None = None
    _parsed: Any = field(default=_UNPARSED, repr=False, compare=False)

    @classmethod
    def of(cls, value: Any, metadata: dict[str, Any] | None = None) -> "StandardMessage":
        """A message that holds its own copy of any JSON value, within the limits."""
        if isinstance(value, str):
            check_size(value)
            return cls(value if type(value) is str else str.__str__(value), metadata or {})
        if type(value) is int and -_SHORT < value < _SHORT:
            return cls(str(value), metadata or {}, "json", None, None, value)
        text = json_text(value)
        check_size(text)
        parsed = _decode(text)[0]
        if isinstance(parsed, str):
            return cls(parsed, metadata or {})
        check_nesting(parsed, text)
        return cls(text, metadata or {}, "json", _parsed=parsed)

    @property
    def value(self) -> Any:
        """The plain value that a node gets."""
        if self.format_type != "json":
            return self.content
        if self._parsed is _UNPARSED:
            self._parsed = json.loads(self.content)
        return self._parsed

    def restamped(self, metadata: dict[str, Any], source_node: str, timestamp: str) -> "StandardMessage":
        return StandardMessage(self.content, metadata, self.format_type, source_node, timestamp, self._parsed)

    def to_dict(self) -> dict[str, Any]:
        return {
            "content": self.content,
            "metadata": self.metadata,
            "format_type": self.format_type,
            "source_node": self.source_node,
            "timestamp": self.timestamp,
        }
