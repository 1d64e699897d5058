"""The field in which Code, Tool and Callback nodes hold their Python."""

from wirework.sdk.ports import FieldDefinition


def code_field(description: str) -> FieldDefinition:
    return FieldDefinition(
        "code", "Code", "string", required=True, syntax="code", control="code", description=description
    )
