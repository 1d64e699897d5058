"""Points the expressions in a node's fields at other ids."""

from collections.abc import Iterator, Mapping
from typing import Any

from wirework.compiler.interface import interface_of
from wirework.core.expressions import ExpressionError, compile_value
from wirework.editing.graph import GraphNode
from wirework.sdk.ports import FieldDefinition
from wirework.sdk.registry import Registry
from wirework.sdk.roles import NoteUnit

_PROBE = "no such id"


def with_references_renamed(node: GraphNode, ids: Mapping[str, str], registry: Registry) -> dict[str, Any]:
    """The node's data. That of an unknown type stays, since any of its fields may be code."""
    unit = registry.get(node.type)
    if unit is None or issubclass(unit, NoteUnit):
        return node.data
    fields = interface_of(unit).fields
    return {name: _in_field(fields[name], value, ids) if name in fields else value for name, value in node.data.items()}


def _in_field(field: FieldDefinition, value: Any, ids: Mapping[str, str]) -> Any:
    if field.syntax == "conditions" and isinstance(value, dict):
        return {case: _in_value(condition, ids, True) for case, condition in value.items()}
    return value if field.fixed else _in_value(value, ids, field.syntax == "condition")


def _in_value(value: Any, ids: Mapping[str, str], condition: bool) -> Any:
    if isinstance(value, list):
        return [_in_value(item, ids, False) for item in value]
    if isinstance(value, dict):
        return {_in_value(key, ids, False): _in_value(item, ids, False) for key, item in value.items()}
    if not isinstance(value, str) or "nodes" not in value:
        return value
    parts, at = [], 0
    for name, start, end in _reads(value, condition):
        if name in ids and not _is_of_a_variable(value, start, end):
            parts += [value[at:start], _accessor(ids[name], value[start:end])]
            at = end
    return "".join(parts) + value[at:]


def _reads(source: str, condition: bool) -> Iterator[tuple[str, int, int]]:
    """Each id that follows `nodes`, with the place of its `.id` or `['id']`."""
    from wirework.core.expressions.syntax import tokens_of

    tokens = list(tokens_of(source, condition))
    for index, (kind, text, _) in enumerate(tokens):
        if (kind, text) != ("name", "nodes") or (index and tokens[index - 1][:2] == ("operator", ".")):
            continue
        match tokens[index + 1 : index + 4]:
            case [("operator", ".", start), ("name" | "integer", name, at), *_]:
                yield name, start, at + len(name)
            case [("operator", "[", start), ("string" | "integer", name, _), ("operator", "]", at)]:
                yield name.strip("'\""), start, at + 1


def _is_of_a_variable(source: str, start: int, end: int) -> bool:
    """A template may have a variable of its own that is called `nodes`."""
    if "{%" not in source:
        return False
    try:
        template = compile_value(f"{source[:start]}['{_PROBE}']{source[end:]}")
    except ExpressionError:
        return False  # A half-written expression follows the rename too.
    return template is not None and all(name != _PROBE for name, _ in template.references)


def _accessor(name: str, written: str) -> str:
    if written.startswith(".") and name.isidentifier() and not {"\u200c", "\u200d"} & set(name):
        return f".{name}"
    return f'["{name}"]' if '"' in written else f"['{name}']"
