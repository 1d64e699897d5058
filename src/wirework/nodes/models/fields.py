"""The fields that model nodes share, and their checks."""

from collections.abc import Iterator

from wirework.agents.memory import MEMORY_KINDS
from wirework.core.schemas import schema_fault
from wirework.models.catalog import reference_fault
from wirework.sdk.ports import FieldDefinition
from wirework.sdk.unit import FieldProblem, KnownFields

MODEL = FieldDefinition(
    "model", "Model", "model", description="Written provider:name. Unset, it is the project's default.", control="model"
)
INSTRUCTIONS = FieldDefinition(
    "instructions", "Instructions", "string", description="The system prompt: what to do, and how.", control="text"
)
HISTORY = FieldDefinition(
    "history", "History", "int", 20, description="How many earlier turns the model hears.", minimum=0, advanced=True
)


def memory_field(default: str) -> FieldDefinition:
    return FieldDefinition(
        "memory",
        "Memory",
        "string",
        default,
        description="What the model hears of the session: nothing, this node's own exchanges, or the conversation.",
        options=MEMORY_KINDS,
        advanced=True,
    )


def reply_fields(memory: str) -> list[FieldDefinition]:
    return [
        MODEL,
        INSTRUCTIONS,
        FieldDefinition(
            "prompt",
            "Prompt",
            "string",
            description="What to answer: text, or a list of messages. Unset, it is the input.",
            from_input=True,
            accepted_types=["string", "messages"],
            control="text",
            advanced=True,
        ),
        FieldDefinition(
            "temperature",
            "Temperature",
            "float",
            description="Higher values vary the reply more. Unset, the provider decides.",
            minimum=0,
            maximum=2,
            control="slider",
        ),
        FieldDefinition(
            "max_tokens", "Max tokens", "int", description="Where a reply is cut off.", minimum=1, advanced=True
        ),
        FieldDefinition(
            "output_schema",
            "Output schema",
            "dict",
            description="A JSON Schema that the reply must meet. It makes data the first output.",
            fixed=True,
            control="json",
            advanced=True,
        ),
        FieldDefinition(
            "unwrap",
            "Unwrap",
            "boolean",
            True,
            description='Take the text out of a reply such as {"response": "…"}.',
            advanced=True,
        ),
        memory_field(memory),
        HISTORY,
    ]


def check_model(config: KnownFields) -> Iterator[FieldProblem]:
    """Only its form: which providers exist depends on the project."""
    if "model" in config and config["model"] and (fault := reference_fault(config["model"], None)):
        yield FieldProblem("model", fault)


def check_schema(config: KnownFields) -> Iterator[FieldProblem]:
    schema = config.get("output_schema") if "output_schema" in config else None
    if schema is not None and (fault := schema_fault(schema)):
        yield FieldProblem("output_schema", f"This is not a valid JSON Schema: {fault}.")
