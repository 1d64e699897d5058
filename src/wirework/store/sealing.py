"""JSON in a column, with its secrets taken out and noted beside it."""

import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import RowMapping

from wirework.core.masking import Masker, unseal
from wirework.core.values import json_text

Reveal = Callable[[str], str | None]


def to_bytes(text: str) -> bytes:
    # A model or a script can produce half of a surrogate pair, and the journal must still take it.
    return text.encode("utf-8", "surrogatepass")


def sealed(column: str, value: Any, masker: Masker) -> dict[str, Any]:
    text, marks = masker.seal(json_text(value))
    return {column: to_bytes(text), f"{column}_marks": json.dumps(marks) if marks else None}


def opened(row: RowMapping, column: str, reveal: Reveal | None = None) -> Any:
    """Without `reveal`, the secrets stay masked."""
    text, marks = row[column].decode("utf-8", "surrogatepass"), row[f"{column}_marks"]
    return json.loads(unseal(text, json.loads(marks), reveal) if marks and reveal else text)
