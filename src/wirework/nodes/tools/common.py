"""What the nodes that give tools have in common."""

from wirework.sdk.ports import FieldDefinition, PortDefinition

APPROVAL = FieldDefinition(
    "approval", "Needs approval", "boolean", False, fixed=True, description="Each call pauses the run and asks first."
)
REPEATABLE = FieldDefinition(
    "repeatable",
    "Repeatable",
    "boolean",
    False,
    fixed=True,
    description="A call that was cut off does no harm if it is made again, so nobody need be asked.",
)
INCLUDE = FieldDefinition(
    "include",
    "Include",
    "list",
    items_are_text=True,
    description="The names of the tools to offer. Unset, it is all of them.",
)


def tools_output(source: str) -> PortDefinition:
    return PortDefinition("tools", "Tools", source, "tools", description="Wire it to an agent.")
