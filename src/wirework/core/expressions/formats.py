"""`%` and `str.format`, a place at a time, so that no width or repetition outgrows the limits."""

import re
import string
from collections.abc import Mapping, Sequence
from typing import Any

from wirework.core.expressions.budget import active, allow_size
from wirework.core.expressions.errors import failed
from wirework.core.expressions.missing import Missing

_PERCENT = re.compile(r"%(?:\(([^()]*+)\))?([-+ #0]*+[0-9]*+(?:\.[0-9]*+)?)(.?)", re.DOTALL)
_DIGITS = re.compile(r"\d+")


def _operand(value: Any, spec: str) -> Any:
    budget = active.get()
    budget.spend(12 + len(spec))
    for width in _DIGITS.findall(spec):
        allow_size(int(width))
    return budget.read(value) if type(value) in (int, float) else budget.text(value)


def percent(text: str, values: Any) -> str:
    waiting = list(reversed(values)) if isinstance(values, tuple) else [values]
    size = 0

    def fill(place: re.Match[str]) -> str:
        nonlocal size
        key, spec, kind = place.groups()
        if kind == "%":
            return "%"
        if key is not None:
            waiting.clear()
            value = values[key] if isinstance(values, dict) and key in values else Missing(obj=values, name=key)
        elif waiting:
            value = waiting.pop()
        else:
            raise failed("The format has more places than values. Write %% for a percent sign.")
        filled: str = f"%{spec}{kind}" % _operand(value, spec)
        size += len(filled)
        allow_size(size)
        return filled

    active.get().spend(4 * text.count("%"))
    result = _PERCENT.sub(fill, text)
    if waiting and not isinstance(values, dict):
        raise failed("The format has fewer places than values. Add a %s for each.")
    return result


class _Formatter(string.Formatter):
    size = 0

    def get_field(self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if "." in field_name or "[" in field_name:
            raise failed("A place in format() cannot look up keys. Pass the value itself.")
        value = args[int(field_name)] if field_name.isdecimal() else kwargs[field_name]
        return _operand(value, ""), field_name

    def format_field(self, value: Any, format_spec: str) -> str:
        filled = format(_operand(value, format_spec), format_spec)
        self.size += len(filled)
        allow_size(self.size)
        return filled


def braces(text: str, /, *args: Any, **kwargs: Any) -> str:
    active.get().spend(4 * (text.count("{") + text.count("}")))
    return _Formatter().vformat(text, args, kwargs)
