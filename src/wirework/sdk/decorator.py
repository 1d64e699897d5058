"""`@node`: a node declared by a function's signature."""

import functools
import inspect
import json
import sys
import typing
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, overload

from wirework.core.errors import NodeError
from wirework.core.types import ANY, adapt
from wirework.core.values import json_text
from wirework.sdk.annotations import Meaning, converter, meaning_of
from wirework.sdk.context import Context
from wirework.sdk.ports import FieldDefinition, PortDefinition, UISchema
from wirework.sdk.registry import UNIT_ATTRIBUTE
from wirework.sdk.threads import ThreadContext, in_daemon_thread
from wirework.sdk.unit import FlowUnit

F = TypeVar("F", bound=Callable[..., Any])

_EMPTY = inspect.Parameter.empty
_NAMED = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)


@overload
def node(function: F, /) -> F: ...
@overload
def node(*, type: str | None = None, label: str | None = None) -> Callable[[F], F]: ...
def node(function: Any = None, /, *, type: str | None = None, label: str | None = None) -> Any:
    """Make a node type of a function, which stays callable.

    Its parameter `input` is the general input, `context` gets the context, the others are fields, and its result is
    `output`. The type is the function's name unless one is given.
    """
    if function is None:
        return functools.partial(node, type=type, label=label)
    if not inspect.isfunction(inspect.unwrap(function)) or not callable(function):
        raise TypeError(f'@node goes on a function, not on {function!r}. To name the type, write @node(type="name").')
    node_type = function.__name__ if type is None else type
    if not isinstance(node_type, str) or not node_type.strip() or node_type == "<lambda>":
        raise ValueError(f'@node: {node_type!r} cannot be a type. Name one, as in @node(type="name").')
    # The annotations of a function that is defined in another may name that one's local classes.
    declaration = _Declaration(function, node_type, sys._getframe(1).f_locals)
    setattr(function, UNIT_ATTRIBUTE, _make_unit(declaration, label or _label_of(node_type)))
    return function


def _label_of(name: str) -> str:
    words = name.replace("_", " ").strip()
    return words[:1].upper() + words[1:]


class _Declaration:
    """A function's signature, read as ports and fields."""

    def __init__(self, function: Callable[..., Any], node_type: str, scope: dict[str, Any]) -> None:
        self.function = function
        self.node_type = node_type
        self.inputs: list[PortDefinition] = []
        self.fields: list[FieldDefinition] = []
        self.converters: dict[str, Callable[[Any], Any]] = {}
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise self._fault("the function", "it yields. Return the result, and send parts with context.stream")
        signature = inspect.signature(function)
        self.takes_context = "context" in signature.parameters
        for parameter in signature.parameters.values():
            self._declare(parameter, scope)
        result = self._read("the result", signature.return_annotation, scope)[1]
        data_type = ANY if result.nullable else result.data_type
        output = PortDefinition("output", "Output", node_type, data_type, description=result.description)
        self.schema = UISchema(self.inputs, [output], self.fields)

    def _declare(self, parameter: inspect.Parameter, scope: dict[str, Any]) -> None:
        name, subject = parameter.name, f'the parameter "{parameter.name}"'
        if parameter.kind not in _NAMED:
            raise self._fault(subject, "values are passed by name, so there can be no *args, **kwargs or /")
        if name == "when":
            raise self._fault(subject, "every node has a port of that name. Choose another")
        if name == "context":
            return
        annotation, meaning = self._read(subject, parameter.annotation, scope)
        required = parameter.default is _EMPTY
        if name == "input":
            self.inputs.append(_input_port(meaning, required))
        else:
            self.fields.append(_field(name, meaning, required, None if required else self._json(subject, parameter)))
        if not meaning.is_plain or (name == "input" and meaning.options):
            convert = converter(annotation, "The input" if name == "input" else f'The field "{name}"')
            self.converters[name] = _keeping_null(convert) if parameter.default is None else convert
        if name == "input" and _takes_null(meaning):
            self.converters[name] = _keeping_null(_narrowing(meaning.kinds, self.converters.get(name)))

    def _read(self, subject: str, annotation: Any, scope: dict[str, Any]) -> tuple[Any, Meaning]:
        def holder() -> None: ...

        holder.__annotations__ = {"value": annotation}
        try:
            names = inspect.unwrap(self.function).__globals__
            annotation = typing.get_type_hints(holder, names, scope, include_extras=True)["value"]
            return annotation, meaning_of(annotation)
        except (NameError, AttributeError, SyntaxError) as error:
            raise self._fault(subject, f"{error}. Define or import its type above the function") from None
        except TypeError as error:
            remedy = "Use str, int, float, bool, list, dict, Literal, an Enum, a dataclass or a Pydantic model"
            raise self._fault(subject, f"{error}. {remedy}") from None

    def _json(self, subject: str, parameter: inspect.Parameter) -> Any:
        try:
            return json.loads(json_text(parameter.default))
        except NodeError:
            raise self._fault(subject, f"its default, {parameter.default!r}, is not JSON. Use a plain value") from None

    def _fault(self, subject: str, reason: str) -> TypeError:
        return TypeError(f"@node {self.function.__name__}, {subject}: {reason}.")


def _keeping_null(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda value: None if value is None else convert(value)


def _takes_null(meaning: Meaning) -> bool:
    """Null is of the type json, so such a port takes all JSON, and `_narrowing` does the port's work on the rest."""
    return meaning.nullable and ANY not in meaning.kinds


def _narrowing(kinds: tuple[str, ...], then: Callable[[Any], Any] | None) -> Callable[[Any], Any]:
    def convert(value: Any) -> Any:
        try:
            value = adapt(value, "messages" if value and isinstance(value, list) else ANY, kinds, True)
        except NodeError as error:
            raise NodeError(error.code, f"The input {error.message}") from None
        return value if then is None else then(value)

    return convert


def _input_port(meaning: Meaning, required: bool) -> PortDefinition:
    return PortDefinition(
        "input",
        "Input",
        data_type=meaning.data_type,
        accepted_sources=["*"],
        accepted_types=(*meaning.kinds, "json") if _takes_null(meaning) else meaning.kinds,
        required=required,
        coerce=True,
        description=meaning.description,
    )


def _field(name: str, meaning: Meaning, required: bool, default: Any) -> FieldDefinition:
    return FieldDefinition(
        name,
        _label_of(name),
        meaning.data_type,
        default,
        description=meaning.description,
        required=required,
        accepted_types=meaning.kinds,
        options=meaning.options,
        minimum=meaning.bounds.get("minimum"),
        maximum=meaning.bounds.get("maximum"),
    )


def _make_unit(declaration: _Declaration, label: str) -> type[FlowUnit]:
    function, schema = declaration.function, declaration.schema
    call = function if inspect.iscoroutinefunction(function) else _threaded(function)
    takes_input, takes_context = bool(declaration.inputs), declaration.takes_context
    converters = tuple(declaration.converters.items())

    class FunctionUnit(FlowUnit):
        UNIT_ID = declaration.node_type
        UI_LABEL = label

        @classmethod
        def setup_interface(cls) -> UISchema:
            return schema

        async def run_process(self, inputs: dict[str, Any], config: dict[str, Any], context: Context) -> dict[str, Any]:
            arguments = config.copy()
            if takes_input and "input" in inputs:
                arguments["input"] = inputs["input"]
            for name, convert in converters:
                if name in arguments:
                    arguments[name] = convert(arguments[name])
            if takes_context:
                arguments["context"] = context
            return {"output": await call(**arguments)}

    for name in ("__name__", "__qualname__", "__module__", "__doc__"):
        setattr(FunctionUnit, name, getattr(function, name))
    return FunctionUnit


def _threaded(function: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    async def call(**arguments: Any) -> Any:
        context = ThreadContext(arguments.get("context"))
        if "context" in arguments:
            arguments["context"] = context
        try:
            result = await in_daemon_thread(lambda: function(**arguments))
            # A plain wrapper around an async function hands back its coroutine.
            return await result if inspect.isawaitable(result) else result
        finally:
            context.is_open = False

    return call
