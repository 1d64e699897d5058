"""Reads the addresses of an email."""

import email.policy
import re
from email.errors import NonASCIILocalPartDefect, ObsoleteHeaderDefect
from email.headerregistry import Address
from typing import Any

from wirework.core.errors import NodeError
from wirework.core.rendered import RenderedText
from wirework.core.values import preview, text_of

LONGEST_TEXT = 20_000
_CONTROL = re.compile(r"[\0-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")
_QUOTED_OR_SEMICOLON = re.compile(r'("[^"]*")|;')


def read_addresses(field: str, value: Any) -> list[Address]:
    """Text holds any number, between commas. An item of a list holds one, so data there cannot add a recipient."""
    found = []
    for item in value if isinstance(value, list) else [value]:
        text = "" if item is None else re.sub(r",\s+", ", ", _text(item).strip())
        addresses = (_addresses_in(text) or _addresses_in(_with_commas(text))) if text else []
        if addresses is None or (isinstance(value, list) and len(addresses) > 1):
            remedy = 'Write name@example.com or "Name" <name@example.com>, one for each item or between commas.'
            raise NodeError("bad-value", f'In "{field}", {preview(item)} is not an email address. {remedy}')
        found += addresses
    return found


def _text(item: Any) -> str:
    """An expression that is only a part of an address, such as a name, cannot begin another address."""
    if not isinstance(item, RenderedText) or len(item) > LONGEST_TEXT:
        return text_of(item)
    texts = ["", *(text for text, _ in item.pieces), ""]
    for at, (text, origin) in enumerate(item.pieces, 1):
        before, after = "".join(texts[:at]).rstrip()[-1:], "".join(texts[at + 1 :]).lstrip()[:1]
        if origin != "author" and not (before in ",;" and after in ",;"):
            texts[at] = re.sub("[,;] ?", " ", text)
    return "".join(texts)


def _with_commas(text: str) -> str:
    """Outlook writes semicolons between addresses."""
    return _QUOTED_OR_SEMICOLON.sub(lambda found: found[1] or ",", text)


def _addresses_in(text: str) -> list[Address] | None:
    if len(text) > LONGEST_TEXT or _CONTROL.search(text):
        return None
    try:
        header = email.policy.default.header_factory("to", text)
        addresses = [
            Address(each.display_name, each.username, each.domain.encode("idna").decode()) for each in header.addresses
        ]
    except Exception:  # The parser fails in many ways on what is no address.
        return None
    is_sound = all(isinstance(defect, ObsoleteHeaderDefect | NonASCIILocalPartDefect) for defect in header.defects)
    is_whole = all(each.username and each.domain and not _CONTROL.search(str(each)) for each in addresses)
    return addresses if addresses and is_sound and is_whole else None
