"""Hides from libyaml, which scans YAML 1.1, the text that it would read otherwise than 1.2 does.

It takes three more characters for line ends, and refuses an emoji that is escaped as JSON escapes it.
"""

import json
import re

_FALSE_LINE_ENDS = "\x85\u2028\u2029"
_PAIR = re.compile(r"\\\\|\\(u[dD][89abAB][0-9a-fA-F]{2})\\(u[dD][c-fC-F][0-9a-fA-F]{2})")
_NEEDED = re.compile(rf"[{_FALSE_LINE_ENDS}]|\\u[dD][89abAB]")
_PRIVATE = re.compile(r"[\U00100000-\U0010fffd]|\\U(0010[0-9a-fA-F]{4})")


class Disguise:
    """`text` has private-use characters in their place, one for one, so that positions stay true."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.in_use = False
        if not _NEEDED.search(text):
            return
        taken = {int(found[1], 16) if found[1] else ord(found[0]) for found in _PRIVATE.finditer(text)}
        free = [chr(code) for code in range(0x100000, min(0x100004 + len(taken), 0x10FFFE)) if code not in taken]
        if len(free) < 4:
            return
        self.in_use = True
        slash = free[3]
        self._back = str.maketrans("".join(free[:4]), _FALSE_LINE_ENDS + "\\")
        self._hidden_pair = re.compile(f"{slash}u....{slash}u....")
        text = _PAIR.sub(lambda found: f"{slash}{found[1]}{slash}{found[2]}" if found[1] else found[0], text)
        for real, stand_in in zip(_FALSE_LINE_ENDS, free, strict=False):
            text = text.replace(real, stand_in)
        self.text = text

    def undo(self, scalar: str, double_quoted: bool) -> str:
        if double_quoted:
            scalar = self._hidden_pair.sub(lambda found: json.loads(f'"{found[0].translate(self._back)}"'), scalar)
        return scalar.translate(self._back)
