"""Checks what a node returned, and wraps it in messages."""

from collections.abc import Mapping
from typing import Any

from wirework.compiler.plan import NodePlan
from wirework.core import schemas, types
from wirework.core.errors import NodeError
from wirework.core.messages import FORMATS, StandardMessage, restamped
from wirework.core.problems import suggest
from wirework.core.types import PLAIN_TYPES
from wirework.core.values import parse_json
from wirework.sdk.ports import PortDefinition


def wrap_outputs(
    node: NodePlan, returned: Any, incoming: StandardMessage | None, timestamp: str
) -> dict[str, StandardMessage]:
    if returned is None:
        return {}
    if type(returned) is not dict and not isinstance(returned, Mapping):
        kind = type(returned).__name__
        raise NodeError("node-failed", f'run_process returned a {kind}. Return values by output id: {{"output": …}}.')
    outputs = {}
    for name, value in returned.items():
        port = node.outputs.get(name)
        if port is None or name == "error":
            known = [other for other in node.outputs if other != "error"]
            message = f'The node returned "{name}", which is no output of it.{suggest(str(name), known, "outputs")}'
            raise NodeError("node-failed", message)
        try:
            outputs[name] = _stamped(node, port, value, incoming, timestamp)
        except NodeError as error:
            raise NodeError(error.code, f'On the output "{name}": {error.message}') from None
    return outputs


def _stamped(
    node: NodePlan, port: PortDefinition, value: Any, incoming: StandardMessage | None, timestamp: str
) -> StandardMessage:
    if port.passes_input:
        return _passed_on(node, value, incoming, timestamp)
    message = _message_of(node, value)
    held = message.value
    if PLAIN_TYPES.get(type(held)) != port.gives and not types.holds(held, port.gives):
        message = StandardMessage.of(_converted(held, port), message.metadata)
    if port.schema is not None and (reason := schemas.violation(message.value, port.schema)):
        raise NodeError("type-mismatch", f"the value does not fit the port's schema {reason}.")
    if isinstance(value, StandardMessage):
        return restamped(message, message.metadata, node.id, timestamp)
    message.source_node, message.timestamp = node.id, timestamp
    return message


def _passed_on(node: NodePlan, value: Any, incoming: StandardMessage | None, timestamp: str) -> StandardMessage:
    if incoming is not None and (node.is_builtin or type(value) is str) and value is incoming.value:
        return restamped(incoming, incoming.metadata, node.id, timestamp)
    message = _message_of(node, value)
    metadata = message.metadata if incoming is None else {**incoming.metadata, **message.metadata}
    return restamped(message, metadata, node.id, timestamp)


def _message_of(node: NodePlan, value: Any) -> StandardMessage:
    if not isinstance(value, StandardMessage):
        return StandardMessage.of(value)
    return value if node.is_builtin else _own_copy(value)


def _converted(value: Any, port: PortDefinition) -> Any:
    try:
        return types.adapt(value, types.ANY, [port.gives], port.coerce)
    except NodeError:
        got = "null" if value is None else types.type_of(value)
        raise NodeError("type-mismatch", f"it is declared as {port.gives}, but the node returned {got}.") from None


def _own_copy(message: StandardMessage) -> StandardMessage:
    """A message that a custom node made, checked and out of that node's reach."""
    metadata = StandardMessage.of(message.metadata or {}).value
    if not isinstance(message.content, str) or not isinstance(metadata, dict) or message.format_type not in FORMATS:
        rule = f"text as its content, a dict as its metadata, and a format_type of {', '.join(FORMATS)}"
        raise NodeError("type-mismatch", f"a StandardMessage has {rule}. For other values use StandardMessage.of().")
    if message.format_type != "json":
        return StandardMessage(StandardMessage.of(message.content).content, metadata, message.format_type)
    try:
        return StandardMessage.of(parse_json(message.content), metadata)
    except ValueError as error:
        raise NodeError("type-mismatch", f'the format_type is "json", but the content is not: {error}.') from None
