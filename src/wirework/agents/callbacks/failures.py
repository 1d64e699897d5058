"""What went wrong in a callback, as words that name the user's line."""

import re
import traceback
from pathlib import Path
from typing import Any

from wirework.agents.callbacks.kinds import RESULTS
from wirework.agents.callbacks.loading import CODE_FILE, ready_names
from wirework.sdk.project_imports import is_project_file

_LONGEST_REASON = 10_000
_EXAMPLES = {
    "Content": 'Content(role="model", parts=[Part(text="…")])',
    "LlmResponse": 'LlmResponse(content=Content(role="model", parts=[Part(text="…")]))',
    "dict": '{"result": "…"}',
}


def describe_error(error: BaseException, source: str, root: Path) -> str:
    """Completes "The callback …"."""
    # Python wraps a StopIteration that leaves a coroutine, and the line is in the original.
    if isinstance(error, RuntimeError) and isinstance(error.__cause__, StopIteration):
        error = error.__cause__
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    in_code = [f"line {line} of the code{_quote(source, line)}" for file, line in places if file == CODE_FILE]
    in_project = [
        f"line {line} of {Path(file).relative_to(root).as_posix()}"
        for file, line in places
        if is_project_file(Path(file), root)
    ]
    where = ", called from ".join(in_project[-1:] + in_code[-1:])
    return f"raised {_cause(error)} (at {where})" if where else f"raised {_cause(error)}"


def describe_wrong_result(kind: str, result: Any) -> str | None:
    """Likewise, or None for a result that this kind may give."""
    wanted = RESULTS[kind]
    if result is None or isinstance(result, dict if wanted == "dict" else ready_names()[wanted]):
        return None
    return f"returned a value of type {type(result).__name__}. Return None, or a {wanted}, as in {_EXAMPLES[wanted]}."


def _cause(error: BaseException) -> str:
    try:
        reason = str(error)
    except Exception:
        reason = "its text cannot be read"
    if len(reason) > _LONGEST_REASON:
        # Cut between words, so that no part of a secret escapes masking.
        reason = reason[:_LONGEST_REASON].rpartition(" ")[0] + " …"
    return f"{type(error).__name__}: {reason}" if reason else type(error).__name__


def _quote(source: str, line: int) -> str:
    text = "".join(re.split(r"\r\n?|\n", source)[line - 1 : line]).strip()
    return f": {text}" if 0 < len(text) <= 200 else ""
