"""What a valid flow compiles to. Nothing here changes, so one plan serves any number of turns at once."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wirework.compiler.trigger_plans import Triggers
from wirework.core.document import Document
from wirework.core.expressions import Template
from wirework.sdk.ports import FieldDefinition, PortDefinition
from wirework.sdk.unit import FlowUnit


@dataclass(frozen=True, slots=True)
class Outlet:
    """The output that a wire comes from."""

    node: str
    port: str
    gives: str


Need = tuple[Outlet, ...]
"""Wires of which at least one must deliver, or the node is skipped."""


@dataclass(frozen=True, slots=True)
class WiredInput:
    port: PortDefinition
    outlets: tuple[Outlet, ...]
    field: FieldDefinition | None
    takes_any_mix: bool


@dataclass(frozen=True, slots=True)
class Expression:
    field: FieldDefinition
    template: Template | Mapping[str, Template]
    """A mapping for a field of named conditions."""


@dataclass(frozen=True, slots=True)
class Reads:
    """All that a node's expressions read."""

    names: frozenset[str] = frozenset()
    nodes: tuple[tuple[str, str | None], ...] = ()
    """Each node's id, with the port that `output` stands for."""
    secrets: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class Attachment:
    """A structural input, and the members on it with the output that each is wired from."""

    port: PortDefinition
    members: tuple[tuple["NodePlan", str], ...]


@dataclass(frozen=True, slots=True, eq=False)
class NodePlan:
    id: str
    type: str
    unit: "UnitClass"
    is_builtin: bool
    """Built-in nodes never change a value, so they are spared the copies."""
    needs: tuple[Need, ...]
    inputs: tuple[WiredInput, ...]
    constants: Mapping[str, Any]
    expressions: tuple[Expression, ...]
    from_input: tuple[FieldDefinition, ...]
    reads: Reads
    outputs: Mapping[str, PortDefinition]
    first_output: str | None
    wired_outputs: frozenset[str]
    retries: int
    timeout: float | None
    attachments: tuple[Attachment, ...]
    is_flow_node: bool
    body: "Scope | None"
    returns: tuple[WiredInput, ...]
    child: "Plan | None"

    def members(self) -> list["NodePlan"]:
        """What hangs on it directly, on any port."""
        return [member for attachment in self.attachments for member, _ in attachment.members]


UnitClass = type[FlowUnit]


@dataclass(frozen=True, slots=True)
class Scope:
    """The nodes of the top level, or of one loop's body, each after all that it waits for."""

    nodes: tuple[NodePlan, ...]
    waits: tuple[int, ...]
    successors: tuple[tuple[int, ...], ...]
    is_chain: bool
    """Each node waits for the one before it, so nothing runs concurrently."""


@dataclass(frozen=True, slots=True)
class ReplyPart:
    """An output whose text is a part of the reply if it is delivered."""

    node: str
    ports: tuple[Outlet, ...]
    """The first of these that delivers counts."""
    streams: bool
    """What the node streams is the text of this part."""
    end: str | None = None
    needs: tuple[Need, ...] = ()
    """What else the end needs in order to run."""
    is_fallback: bool = False
    """It counts only if no other part does."""


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Plan:
    document: Document
    scope: Scope
    reply: tuple[ReplyPart, ...]
    reply_nodes: frozenset[str]
    """The nodes whose finishing can settle a part."""
    secrets: frozenset[str]
    uses_history: bool
    children: Mapping[str, "Plan"]
    """Every flow that it names, at any depth, by its path in the project."""
    depth: int
    """How many flows deep it goes below itself."""
    triggers: Triggers
