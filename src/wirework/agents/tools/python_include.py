"""Choosing some of a toolset's functions."""

from collections.abc import Collection, Sequence

from wirework.core.errors import NodeError
from wirework.core.problems import suggest


def included(names: Collection[str], include: Sequence[str] | None) -> list[str]:
    if include is None:
        return list(names)
    for name in include:
        if not isinstance(name, str) or name not in names:
            hint = suggest(str(name), names, "tools")
            raise NodeError("bad-value", f'"include" names "{name}", which is not one of its tools.{hint}')
    return [name for name in names if name in include]
