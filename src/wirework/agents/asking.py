"""Asking until the answer has the form that is needed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from wirework.agents.calls import ModelCalls
from wirework.agents.port import AgentRuntime, AgentSpec
from wirework.agents.replies import data_of, json_in
from wirework.core.errors import NodeError
from wirework.core.schemas import violation
from wirework.core.values import json_text
from wirework.models.chat import ChatMessage

T = TypeVar("T")

ATTEMPTS = 3


class Refusal(Exception):
    """An answer cannot be used. The reason completes "The answer …"."""


@dataclass(frozen=True, slots=True)
class AnswerForm(Generic[T]):
    read: Callable[[str], T]
    """Raises `Refusal`."""
    reminder: str = ""
    """Tells the model what to do after a refusal."""
    remedy: str = ""
    """Tells the author what to do after the last one."""


@dataclass(frozen=True, slots=True)
class Accepted(Generic[T]):
    text: str
    value: T
    said: list[ChatMessage]
    """All that led to the answer, and the answer, without those that were refused."""


ANY_TEXT: AnswerForm[Any] = AnswerForm(data_of)


def schema_form(schema: Mapping[str, Any]) -> AnswerForm[Any]:
    def read(text: str) -> Any:
        try:
            value = json_in(text)
        except ValueError as error:
            raise Refusal(f"is not JSON ({error})") from None
        if reason := violation(value, schema):
            raise Refusal(f"does not meet the schema ({reason})")
        return value

    return AnswerForm(
        read,
        f"Answer again with nothing but JSON that meets this schema: {json_text(schema)}",
        'Describe the answer in the instructions, loosen "output_schema", or use a stronger model.',
    )


async def ask(
    runtime: AgentRuntime, spec: AgentSpec, opening: Sequence[ChatMessage], calls: ModelCalls, form: AnswerForm[T]
) -> Accepted[T]:
    messages = list(opening)
    kept: list[ChatMessage] = []
    try:
        for _ in range(ATTEMPTS):
            *steps, answer = await runtime.run(spec, messages, calls)
            kept += steps
            try:
                return Accepted(answer.content, form.read(answer.content), [*kept, answer])
            except Refusal as refusal:
                reason = f"{refusal}{', and was cut off at the token limit' * calls.was_cut_off}"
            calls.refuse_last()
            messages = [*messages, *steps, answer, ChatMessage("user", f"Your answer {reason}. {form.reminder}")]
        raise NodeError(
            "bad-model-output", f"The model was asked {ATTEMPTS} times, and its last answer {reason}. {form.remedy}"
        )
    except NodeError:
        calls.forget_refused()
        raise
