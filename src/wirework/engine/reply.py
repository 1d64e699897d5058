"""Reads the reply off a flow's finished nodes."""

from dataclasses import dataclass, replace
from itertools import groupby

from wirework.compiler.plan import Plan, ReplyPart
from wirework.core import limits, types
from wirework.core.messages import StandardMessage
from wirework.core.values import too_large
from wirework.engine.frame import Frame
from wirework.engine.inputs import PARAGRAPH


@dataclass(frozen=True, slots=True)
class Reply:
    text: str
    message: StandardMessage
    """Holds the value: the one part, or the list of them."""


def delivered(part: ReplyPart, frame: Frame) -> tuple[StandardMessage, str] | None:
    """A finished node's part, with its text."""
    for outlet in part.ports:
        message = frame.read(outlet)
        if message is not None:
            if outlet.gives == "messages":
                return message, types.adapt(message.value, outlet.gives, ["string"], coerce=True)
            return message, message.content
    return None


def reply_of(plan: Plan, frame: Frame) -> Reply | None:
    given = [(part, *found) for part in plan.reply if not frame.unmet(part.needs) and (found := delivered(part, frame))]
    given = [entry for entry in given if not entry[0].is_fallback] or given
    if not given:
        return None
    if len(given) == 1:
        return Reply(given[0][2], given[0][1])
    if sum(len(text) for _, _, text in given) > limits.VALUE_BYTES:
        raise too_large()
    parts: list[StandardMessage] = []
    for _, entries in groupby(given, key=lambda entry: entry[0].end or entry[0].node):
        messages = [message for _, message, _ in entries]
        # Strings on one input are one value, at an end as anywhere.
        if all(message.format_type != "json" for message in messages):
            messages = [replace(messages[0], content=PARAGRAPH.join(message.content for message in messages))]
        parts += messages
    whole = parts[0] if len(parts) == 1 else StandardMessage.of([message.value for message in parts])
    return Reply(PARAGRAPH.join(text for _, _, text in given), whole)
