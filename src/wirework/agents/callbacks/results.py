"""What each kind of callback may return."""

from typing import Any

from wirework.agents.callbacks.kinds import RESULTS
from wirework.agents.callbacks.loading import ready_names

_EXAMPLES = {
    "Content": 'Content(role="model", parts=[Part(text="…")])',
    "LlmResponse": 'LlmResponse(content=Content(role="model", parts=[Part(text="…")]))',
    "dict": '{"result": "…"}',
}


def describe_wrong_result(kind: str, result: Any) -> str | None:
    """Completes "The callback …", or is None for a result that this kind may give."""
    wanted = RESULTS[kind]
    if result is None or isinstance(result, dict if wanted == "dict" else ready_names()[wanted]):
        return None
    return f"returned a value of type {type(result).__name__}. Return None, or a {wanted}, as in {_EXAMPLES[wanted]}."
