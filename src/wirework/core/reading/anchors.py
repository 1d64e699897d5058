"""YAML's anchors and aliases, measured against the limits before anything is expanded."""

from typing import Any

from wirework.core import limits
from wirework.core.problems import suggest
from wirework.core.reading.report import quoted
from wirework.core.reading.tree import Tree


class Anchors:
    def __init__(self, tree: Tree, file_size: int) -> None:
        self._tree = tree
        self._size = file_size
        self._named: dict[str, tuple[Any, Any] | None] = {}
        # Each entry holds its value, so that the id is not used again.
        self._measured: dict[int, tuple[int, int, Any]] = {}

    def begin(self, name: str) -> None:
        self._named[name] = None

    def define(self, name: str, value: Any, detail: Any) -> None:
        self._named[name] = (value, detail)

    def use(self, name: str, line: int) -> None:
        tree, report, alias = self._tree, self._tree.report, quoted(f"*{name}")
        if name not in self._named:
            remedy = suggest(name, self._named) or ' Put text that begins with "*" in quotes.'
            report.stop("bad-file", f"The alias {alias} has no anchor above it.{remedy}", line)
        if (named := self._named[name]) is None:
            report.stop("bad-file", f"The alias {alias} is inside its own anchor. Write the value out.", line)
        value, detail = named
        size, depth = self._measure(value)
        self._size += size - len(name) - 1
        if self._size > limits.FILE_BYTES:
            report.too_large(line, " with its aliases expanded")
        if tree.depth + depth - tree.merging > limits.NESTING:
            report.too_deep(line)
        if not tree.wants_key:
            tree.has_aliases = True
            tree.add(value, detail, line)
        elif isinstance(key := detail if isinstance(detail, str) else value, str):
            tree.add_key(key, line)
        else:
            report.stop("bad-file", f"The alias {alias} is used as a key, but is not text. Write the key out.", line)

    def _measure(self, value: Any) -> tuple[int, int]:
        """About the size of the value as compact JSON, and its depth."""
        if not isinstance(value, dict | list):
            return len(value.encode()) + 2 if isinstance(value, str) else len(str(value)), 0
        if id(value) not in self._measured:
            parts = [self._measure(part) for part in ([*value, *value.values()] if type(value) is dict else value)]
            size = 2 + sum(size + 1 for size, _ in parts)
            self._measured[id(value)] = size, 1 + max((depth for _, depth in parts), default=0), value
        return self._measured[id(value)][:2]
