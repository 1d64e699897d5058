"""Markdown as Slack's mrkdwn, in which no text can ping anyone."""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

# Slack has no tables or references, so their lines are left as they were written.
_PARSER = MarkdownIt("js-default").disable(["table", "reference", "entity"])
_MARKS = {"strong": "*", "em": "_", "s": "~"}
_FENCE = "```"
_NAME_GOES_ON = re.compile(r"\(|\.\w")
_UNBREAKABLE = re.compile(r"<[^<>]*>|&\w+;|`{3}")


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def mrkdwn(markdown: str) -> str:
    return "\n\n".join(map(_block, SyntaxTreeNode(_PARSER.parse(markdown)).children))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "paragraph":
            return _inline(node.children[0].children)
        case "heading":
            title = _inline(node.children[0].children, within="*")
            return f"*{title}*" if title else node.markup
        case "fence" | "code_block":
            return f"{_FENCE}\n{escape(node.content).rstrip()}\n{_FENCE}"
        case "blockquote":
            return "> " + "\n\n".join(map(_block, node.children)).replace("\n", "\n> ")
        case "bullet_list" | "ordered_list":
            return "\n".join(map(_block, node.children))
        case "list_item":
            bullet = f"{node.info}{node.markup}" if node.info else "•"
            return f"{bullet} " + "\n".join(map(_block, node.children)).replace("\n", "\n    ")
        case _:
            return "———"


def _inline(nodes: Sequence[SyntaxTreeNode], within: str = "") -> str:
    parts: list[str] = []
    for position, node in enumerate(nodes):
        if node.type in _MARKS:
            mark = _MARKS[node.type]
            after = nodes[position + 1].content if position + 1 < len(nodes) else ""
            if (parts and parts[-1][-1:].isalnum()) or after[:1].isalnum():
                mark = node.markup  # Slack formats nothing inside a word, and 2*3*4 must stay a product.
            elif node.markup == "__" and _NAME_GOES_ON.match(after):
                mark = node.markup  # __init__.py is a name, and no bold word.
            shown = "" if mark in within else mark
            parts.append(shown + _inline(node.children, within + mark) + shown)
        elif node.type in ("link", "image"):
            parts.append(_link(node, within))
        elif node.type == "code_inline":
            parts.append(f"`{escape(node.content)}`")
        else:
            parts.append("\n" if node.type.endswith("break") else escape(node.content))
    return "".join(parts)


def _link(node: SyntaxTreeNode, within: str) -> str:
    target = escape(str(node.attrs.get("href") or node.attrs.get("src") or "")).replace("|", "%7C")
    label = _inline(node.children, within + "<").replace("\n", " ")
    # Any other target could be a ping: [all](!channel).
    if "<" in within or not re.match("https?://|mailto:", target, re.IGNORECASE):
        return label if node.markup == "autolink" or not target else f"{label} ({target})"
    return f"<{target}>" if label in ("", target) else f"<{target}|{label}>"


def split(text: str, longest: int) -> list[str]:
    """Cut mrkdwn between paragraphs, lines or words. A code block that is cut is closed, and opened again."""
    parts = []
    while len(text) > longest:
        end, resume = _cut(text, longest - len(_FENCE) - 1)
        part, text = text[:end], text[resume:]
        if part.count(_FENCE) % 2 and _FENCE in text:
            part, text = f"{part}\n{_FENCE}", f"{_FENCE}\n{text}"
        parts.append(part)
    return [part for part in (*parts, text) if part.strip()]


def _cut(text: str, room: int) -> tuple[int, int]:
    # With links and escapes blanked out, no place inside one is chosen.
    window = _UNBREAKABLE.sub(lambda found: "\0" * len(found[0]), text[: room * 2])[: room + 1]
    for separator, earliest in (("\n\n", room // 2), ("\n", room // 2), (" ", 8), ("\n", 8)):
        if (at := window.rfind(separator, earliest)) >= 0:
            return at, at + len(separator)
    at = len(window[:room].rstrip("\0"))
    return (at, at) if at > 8 else (room, room)
