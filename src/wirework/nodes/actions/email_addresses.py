"""Reads the addresses of an email."""

import email.policy
import re
from email.errors import NonASCIILocalPartDefect, ObsoleteHeaderDefect
from email.headerregistry import Address
from typing import Any

from wirework.core.errors import NodeError
from wirework.core.values import preview, text_of

LONGEST_TEXT = 20_000
_CONTROL = re.compile(r"[\0-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]")


def read_addresses(field: str, value: Any) -> list[Address]:
    """Text holds any number, between commas. An item of a list holds one, so data there cannot add a recipient."""
    found = []
    for item in value if isinstance(value, list) else [value]:
        text = "" if item is None else re.sub(r",\s+", ", ", text_of(item).strip())
        addresses = _parsed(text) if text else []
        if addresses is None or (isinstance(value, list) and len(addresses) > 1):
            remedy = 'Write name@example.com or "Name" <name@example.com>, one for each item or between commas.'
            raise NodeError("bad-value", f'In "{field}", {preview(item)} is not an email address. {remedy}')
        found += addresses
    return found


def _parsed(text: str) -> list[Address] | None:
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
