"""Block Kit blocks that ping no one. They may have been built from data, so all of them are treated as data."""

import re
from typing import Any

from wirework.nodes.actions.slack_text import escape, split

LONGEST_SECTION = 3000
_KEPT_OR_SPECIAL = re.compile(r"(<(?:https?://|mailto:|#|!date\^)[^<>]*>|&(?:amp|lt|gt);)|[&<>]")
_PINGING_ELEMENTS = {"broadcast": "range", "user": "user_id", "usergroup": "usergroup_id"}
_WORD_JOINER = "\u2060"


def quiet_blocks(blocks: list[Any]) -> list[Any]:
    return [piece for block in blocks for piece in _within_limit(_quiet(block))]


def _quiet(value: Any) -> Any:
    match value:
        case {"type": "mrkdwn", "text": str(text)}:
            # Unless it is verbatim, Slack turns a bare @here into a ping.
            verbatim = {"verbatim": True} if "@" in text else {}
            return {**value, "text": _KEPT_OR_SPECIAL.sub(lambda found: found[1] or escape(found[0]), text), **verbatim}
        case {"type": "markdown", "text": str(text)}:
            text = re.sub(r"(?<![\w/])@|(?<=\]\()!", rf"\g<0>{_WORD_JOINER}", re.sub("<(?=[!@])", "&lt;", text))
            return {**value, "text": text}
        case {"type": str(kind)} if kind in _PINGING_ELEMENTS:
            return {"type": "text", "text": f"@{value.get(_PINGING_ELEMENTS[kind])}"}
        case dict():
            return {key: _quiet(item) for key, item in value.items()}
        case list():
            return [_quiet(item) for item in value]
        case _:
            return value


def _within_limit(block: Any) -> list[Any]:
    match block:
        case {"type": "section", "text": {"text": str(text)}} if len(text) > LONGEST_SECTION and text.strip():
            first, *rest = ({**block["text"], "text": part} for part in split(text, LONGEST_SECTION))
            return [{**block, "text": first}, *({"type": "section", "text": part} for part in rest)]
        case _:
            return [block]
