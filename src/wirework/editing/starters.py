"""What a new node holds, where an empty one would leave people guessing."""

from typing import Any

from wirework.agents.callbacks import SIGNATURES

STARTERS: dict[str, dict[str, Any]] = {
    "callback": {"code": SIGNATURES["before_agent"]},
    "classifier": {"labels": {"question": "Asks for information", "other": "Anything else"}},
    "code": {"code": "def main(input):\n    return input\n"},
    "prompt": {"text": "{{ input }}"},
    "switch": {"cases": {"urgent": "'urgent' in input"}},
    "tool": {"code": 'def add(a: int, b: int) -> int:\n    """Add two numbers."""\n    return a + b\n'},
}
