"""One Slack message as the posts that carry it."""

from typing import Any

from wirework.core.errors import NodeError
from wirework.nodes.actions.slack_blocks import quiet_blocks
from wirework.nodes.actions.slack_text import escape, mrkdwn, split
from wirework.web.readable import readable_text

LONGEST_POST = 4000
MOST_BLOCKS = 50


def posts_for(text: str, format_type: str, pings: str, blocks: Any) -> list[dict[str, Any]]:
    if format_type == "html":
        text = readable_text(text, "https://")
    converted = escape(text) if format_type == "json" else mrkdwn(text)
    # A quote or a code block must begin its line.
    gap = "\n" if converted.startswith((">", "```", "•")) else " "
    parts = split(gap.join(filter(None, (pings, converted))), LONGEST_POST)
    if not blocks:
        return [{"text": part} for part in parts]
    if not isinstance(blocks, list) or not all(isinstance(block, dict) for block in blocks):
        raise NodeError("bad-value", 'The "blocks" must be a list of Block Kit objects, such as {type: divider}.')
    # Beside blocks, Slack shows the text only in notifications.
    heading = [{"type": "section", "text": {"type": "mrkdwn", "text": pings}}] if pings else []
    blocks = heading + quiet_blocks(blocks)
    posts: list[dict[str, Any]] = [
        {"blocks": blocks[at : at + MOST_BLOCKS]} for at in range(0, len(blocks), MOST_BLOCKS)
    ]
    if parts:
        posts[0]["text"] = parts[0]
    return posts
