"""The body of an answer as text."""

import codecs
import re

from wirework.core.errors import NodeError

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_DECLARATION = re.compile(rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w.:-]+)""", re.IGNORECASE)
_MARKS = {codecs.BOM_UTF8: "utf-8-sig", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_BINARY = re.compile(r"(?:image|audio|video|font)/(?!.*\+xml)|application/(?:pdf|zip|gzip)$")
_TEXT = re.compile(r"text/|.*(?:json|xml|javascript|yaml)$")
# Browsers read the first two so, and pages rely on it. Python's other codecs here are no charsets.
_READ_AS = {"iso8859-1": "cp1252", "ascii": "cp1252"}
_NO_CHARSETS = {"idna", "punycode", "undefined", "unicode-escape", "raw-unicode-escape", "utf-7"}


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def decode_body(body: bytes, content_type: str) -> str:
    """By its byte order mark or declared charset, else as UTF-8. What is not text is an `http-error`."""
    kind = media_type(content_type)
    if not body:
        return ""
    try:
        text = body.decode(_encoding(body, content_type), "replace" if _TEXT.match(kind) else "strict")
    except UnicodeError:
        text = None
    if text is None or "\0" in text or _BINARY.match(kind):
        raise NodeError("http-error", f"The answer is not text: its type is {kind or 'not stated'}.")
    return text


def _encoding(body: bytes, content_type: str) -> str:
    if marked := next((name for mark, name in _MARKS.items() if body.startswith(mark)), None):
        return marked
    if in_header := _CHARSET.search(content_type):
        return _codec(in_header[1])
    if media_type(content_type).endswith(("html", "xml")) and (inside := _DECLARATION.search(body[:2048])):
        # A declaration that reads as ASCII is not in UTF-16, whatever it says.
        return "utf-8" if (name := _codec(inside[1].decode())).startswith("utf") else name
    return "utf-8"


def _codec(label: str) -> str:
    try:
        name = codecs.lookup(label).name
        "a".encode(name)
    except (LookupError, UnicodeError):
        return "utf-8"
    return "utf-8" if name in _NO_CHARSETS else _READ_AS.get(name, name)
