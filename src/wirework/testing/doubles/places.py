"""How a test names a place in a run."""

import re
from collections.abc import Container

ANY_NODE = "*"

_TOOL_CALL = re.compile(r"/tool-(\d+)-(\d+)-([\w-]+)-[0-9a-f]{12}(?=/|$)")
_PASS = re.compile(r"\[\d+\]")


def place_of(key: str) -> str:
    """Without the digests of tools' arguments, which would differ with a secret's value."""
    return _TOOL_CALL.sub(r"/\3(\1.\2)", key)


def name_for(path: str, names: Container[str]) -> str | None:
    """The most exact of `names` for a node: `each[0]/sub/writer`, `each/sub/writer`, `sub/writer`, `writer`."""
    parts = _TOOL_CALL.sub(r"/\3", path).split("/")
    endings = ("/".join(parts[start:]) for start in range(len(parts)))
    spellings = (spelling for ending in endings for spelling in (ending, _PASS.sub("", ending)))
    return next((spelling for spelling in spellings if spelling in names), None)
