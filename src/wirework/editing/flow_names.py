"""The names that a new flow may have."""

import re
import unicodedata
from collections.abc import Iterable

from wirework.runtime.request import RequestError

_LONGEST = 60
_RESERVED_ON_WINDOWS = re.compile(r"con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
# Persian and Indic words are spelled with joiners.
_ALSO_ALLOWED = " _-\u200c\u200d"


def free_name(wanted: str, taken: Iterable[str]) -> str:
    """The name as it will be written. It must suit every system that the project may be cloned to."""
    name = unicodedata.normalize("NFC", wanted.strip())
    if fault := _fault_of(name):
        raise RequestError("bad-request", fault)
    for other in taken:
        if unicodedata.normalize("NFC", other).casefold() == name.casefold():
            raise RequestError("conflict", f'There is already a flow called "{other}". Choose another name.')
    return name


def _fault_of(name: str) -> str | None:
    if len(name) > _LONGEST:
        return f"A flow's name has at most {_LONGEST} characters. Shorten it."
    if "/" in name or "\\" in name:
        return "A flow's name cannot hold a slash: it names a file, not a folder. Use - or _."
    if "." in name:
        return "A flow's name cannot hold a dot. Use - or _; the ending .flow.yaml is added for you."
    for character in name:
        if character not in _ALSO_ALLOWED and unicodedata.category(character)[0] not in "LMN":
            shown = f'"{character}"' if character.isprintable() else f"U+{ord(character):04X}"
            return f"A flow's name cannot hold {shown}. Use letters of any script, digits, spaces, - and _."
    if not name[:1].isalnum() and not name.startswith("_"):
        return "Give the flow a name that starts with a letter or a digit."
    if _RESERVED_ON_WINDOWS.fullmatch(name):
        return f'Windows allows no file called "{name}". Choose another name.'
    return None
