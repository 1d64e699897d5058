"""What a Python annotation means for a port or a field."""

import enum
import inspect
import types
import typing
from collections import abc
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Annotated, Any, Literal, get_args, get_origin

from wirework.core.errors import NodeError
from wirework.core.messages import StandardMessage
from wirework.core.types import ANY, type_of

_PLAIN: dict[Any, str] = {
    **dict.fromkeys((Any, object, inspect.Parameter.empty, None, type(None), StandardMessage), ANY),
    str: "string",
    int: "int",
    float: "float",
    bool: "boolean",
    **dict.fromkeys((list, abc.Sequence, abc.Iterable, abc.Collection), "list"),
    **dict.fromkeys((dict, abc.Mapping, abc.MutableMapping), "dict"),
}
_JSON_KINDS = {"string": "string", "integer": "int", "number": "float", "boolean": "boolean", "array": "list"}


@dataclass(frozen=True)
class Meaning:
    kinds: tuple[str, ...]
    """The data types that its JSON form may have, null aside."""
    nullable: bool = False
    options: list[Any] | None = None
    description: str = ""
    bounds: dict[str, float] = field(default_factory=dict)
    is_plain: bool = True
    """Its JSON form is the Python value already, and the data type says all there is to check."""

    @property
    def data_type(self) -> str:
        if set(self.kinds) == {"int", "float"}:
            return "float"
        return self.kinds[0] if len(self.kinds) == 1 else ANY


def meaning_of(annotation: Any) -> Meaning:
    """Raises TypeError for a type that JSON cannot carry."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _annotated(meaning_of(arguments[0]), arguments[1:])
    if origin in (typing.Union, types.UnionType):
        return _union(arguments)
    if origin is Literal:
        return _choice(arguments)
    if isinstance(annotation, enum.EnumMeta):
        return _choice(list(annotation))
    if not isinstance(annotation, abc.Hashable) or isinstance(annotation, str):
        raise TypeError(f"{annotation!r} is not a type")
    if (origin or annotation) in _PLAIN:
        return Meaning(
            (_PLAIN[origin or annotation],),
            is_plain=all(entry in (Any, str) for entry in arguments[:1]) and (not arguments or arguments[-1] is Any),
        )
    if is_dataclass(annotation) or typing.is_typeddict(annotation):
        return Meaning(("dict",), is_plain=False)
    return Meaning((_kind_by_pydantic(annotation),), is_plain=False)


def _annotated(meaning: Meaning, extras: abc.Iterable[Any]) -> Meaning:
    for extra in extras:
        text = extra if isinstance(extra, str) else getattr(extra, "description", None)
        meaning = replace(meaning, description=text or meaning.description)
        if isinstance(extra, str):
            continue
        # Pydantic's Field keeps its constraints in `metadata`; those of annotated-types stand alone.
        for rule in getattr(extra, "metadata", [extra]):
            found = {name: getattr(rule, key, None) for name, key in (("minimum", "ge"), ("maximum", "le"))}
            bounds = {name: bound for name, bound in found.items() if isinstance(bound, int | float)}
            meaning = replace(meaning, bounds=meaning.bounds | bounds, is_plain=False)
    return meaning


def _union(members: abc.Sequence[Any]) -> Meaning:
    meanings = [meaning_of(member) for member in members if member is not type(None)]
    nullable = len(meanings) < len(members)
    if len(meanings) == 1:
        return replace(meanings[0], nullable=nullable)
    kinds = tuple(dict.fromkeys(kind for meaning in meanings for kind in meaning.kinds))
    return Meaning(kinds, nullable, is_plain=all(one.is_plain and one.options is None for one in meanings))


def _choice(members: abc.Sequence[Any]) -> Meaning:
    options = [member.value if isinstance(member, enum.Enum) else member for member in members if member is not None]
    if not options or not all(isinstance(option, str | int | float) for option in options):
        raise TypeError("its choices must be text, numbers or booleans")
    kinds = tuple(dict.fromkeys(type_of(option) for option in options))
    is_plain = not any(isinstance(member, enum.Enum) for member in members)
    return Meaning(kinds, len(options) < len(members), options, is_plain=is_plain)


def _kind_by_pydantic(annotation: Any) -> str:
    from pydantic import PydanticUserError, TypeAdapter

    try:
        schema = TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        raise TypeError(f"{getattr(annotation, '__name__', annotation)} has no JSON form") from None
    return "dict" if schema.get("type") == "object" else _JSON_KINDS.get(str(schema.get("type")), ANY)


def converter(annotation: Any, subject: str) -> Callable[[Any], Any]:
    """A function that checks a JSON value against the annotation, and builds the Python object that it asks for."""
    adapter = None

    def convert(value: Any) -> Any:
        nonlocal adapter
        from pydantic import TypeAdapter, ValidationError

        adapter = adapter or TypeAdapter(annotation)
        try:
            return adapter.validate_python(value)
        except ValidationError as error:
            faults = [(".".join(map(str, fault["loc"])), fault["msg"]) for fault in error.errors()[:5]]
            listed = "; ".join(f"at {place}: {reason}" if place else reason for place, reason in faults)
            raise NodeError("type-mismatch", f"{subject} does not fit its declared type: {listed}.") from None

    return convert
