"""A node's whole interface: what its unit declares, and the ports that every flow node has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from wirework.core import types
from wirework.sdk.ports import FieldDefinition, PortDefinition, UISchema
from wirework.sdk.roles import LoopUnit, NoteUnit, StartUnit
from wirework.sdk.unit import FlowUnit

GENERAL_INPUT = PortDefinition("input", "Data", coerce=True, description="What the node works on.")
WHEN = PortDefinition(
    "when", "When", coerce=True, advanced=True, description="Orders and gates the node. Its value is ignored."
)


@dataclass(frozen=True, slots=True)
class Interface:
    inputs: Mapping[str, PortDefinition] = field(default_factory=dict)
    """Every socket, those of fields too."""
    outputs: Mapping[str, PortDefinition] = field(default_factory=dict)
    fields: Mapping[str, FieldDefinition] = field(default_factory=dict)
    must_be_wired: tuple[str, ...] = ()
    first_output: str | None = None
    """What a missing port stands for. Branches and loops have none."""
    is_flow_node: bool = True
    """False for what can only hang on another node, and for a note."""


_DECLARED: WeakKeyDictionary[type[FlowUnit], tuple[UISchema, Interface]] = WeakKeyDictionary()


def interface_of(unit: type[FlowUnit], dynamic: UISchema | None = None) -> Interface:
    if unit not in _DECLARED:
        schema = unit.setup_interface()
        _DECLARED[unit] = schema, _complete(unit, schema)
    declared, interface = _DECLARED[unit]
    if dynamic is None:
        return interface
    inputs, outputs = _overlay(declared.inputs, dynamic.inputs), _overlay(declared.outputs, dynamic.outputs)
    return _complete(unit, UISchema(inputs, outputs, declared.fields))


def _overlay(declared: Sequence[PortDefinition], dynamic: Sequence[PortDefinition]) -> list[PortDefinition]:
    replaced = {port.id for port in dynamic}
    return [*(port for port in declared if port.id not in replaced), *dynamic]


def _socket_of(entry: FieldDefinition) -> PortDefinition:
    return PortDefinition(entry.id, entry.label, data_type=entry.data_type, accepted_types=entry.takes, coerce=True)


def _complete(unit: type[FlowUnit], schema: UISchema) -> Interface:
    fields = {entry.id: entry for entry in schema.fields}
    if issubclass(unit, NoteUnit):
        return Interface(fields=fields, is_flow_node=False)
    inputs = {port.id: port for port in schema.inputs}
    inputs |= {name: _socket_of(entry) for name, entry in fields.items() if not entry.fixed}
    outputs = {port.id: port for port in schema.outputs}
    first_output = None if unit.BRANCHES or issubclass(unit, LoopUnit) else next(iter(outputs), None)
    is_flow_node = not outputs or any(port.gives not in types.STRUCTURAL_TYPES for port in outputs.values())
    if is_flow_node:
        if not issubclass(unit, StartUnit):
            inputs = {"input": GENERAL_INPUT, **inputs, "when": WHEN}
        description = "If this is wired, a failure comes out here as {code, message, node}, and the turn goes on."
        outputs["error"] = PortDefinition(
            "error", "Error", unit.UNIT_ID, "dict", advanced=True, description=description
        )
    # A link brings nothing that a node needs.
    must_be_wired = tuple(port.id for port in schema.inputs if port.required and port.takes != (types.LINK,))
    return Interface(inputs, outputs, fields, must_be_wired, first_output, is_flow_node)
