"""Which of ADK's arguments each parameter of a callback gets. Checking and running share this one rule."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from inspect import Parameter
from typing import Any

from wirework.agents.callbacks.kinds import ARGUMENT_NAMES, ARGUMENTS, plain_signature

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)


class WrongParameters(Exception):
    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(f"As {kind}, the callback {reason}. Write {plain_signature(kind)}")


@dataclass(frozen=True, slots=True)
class Match:
    positional: list[str | Parameter]
    """An argument's name, or a parameter that keeps its default."""
    keywords: list[str]

    def arrange(self, given: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        values = [given[entry] if isinstance(entry, str) else entry.default for entry in self.positional]
        return values, {name: given[name] for name in self.keywords}


def match(kind: str, parameters: Sequence[Parameter]) -> Match:
    """By name where the name is ADK's, and the rest in order. Raises `WrongParameters`."""
    named = [parameter for parameter in parameters if parameter.kind in (*_POSITIONAL, Parameter.KEYWORD_ONLY)]
    left = [name for name in ARGUMENTS[kind] if all(parameter.name != name for parameter in named)]
    found = Match([], [])
    for parameter in named:
        is_positional = parameter.kind in _POSITIONAL
        if parameter.name in ARGUMENTS[kind]:
            (found.positional if is_positional else found.keywords).append(parameter.name)
        # Another kind's name shows that the code was written for that kind.
        elif is_positional and left and parameter.name not in ARGUMENT_NAMES:
            found.positional.append(left.pop(0))
        elif parameter.default is Parameter.empty:
            raise WrongParameters(kind, f'is given nothing for its parameter "{parameter.name}"')
        elif is_positional:
            found.positional.append(parameter)
    forms = {parameter.kind for parameter in parameters}
    if Parameter.VAR_KEYWORD in forms:
        found.keywords.extend(left)
    elif Parameter.VAR_POSITIONAL in forms:
        found.positional.extend(left)
    elif missing := [name for name in left if name != "tool_response"]:
        raise WrongParameters(kind, f"must also take {' and '.join(missing)}")
    return found
