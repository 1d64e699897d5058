"""An exception in users' code, as one sentence that names their line."""

import linecache
import traceback
from pathlib import Path

from wirework.sdk.project_imports import is_project_file
from wirework.workers.child.loading import CODE_FILE

_LONGEST_REASON = 10_000


def describe(error: BaseException, root: Path) -> str:
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((error.filename, error.lineno))
    in_code = [f"line {line} of the code{_quote(file, line)}" for file, line in places if file == CODE_FILE]
    in_project = [
        f"line {line} of {Path(file).relative_to(root).as_posix()}{_quote(file, line)}"
        for file, line in places
        if is_project_file(Path(file), root)
    ]
    where = ", called from ".join(in_project[-1:] + in_code[-1:])
    return f"{_cause(error)} (at {where})" if where else _cause(error)


def _cause(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"The code called sys.exit({'' if error.code is None else repr(error.code)}); return a value instead"
    try:
        reason = str(error)
    except Exception:
        reason = "its text cannot be read"
    if len(reason) > _LONGEST_REASON:
        # Cut between words, so that no part of a secret escapes masking.
        reason = reason[:_LONGEST_REASON].rpartition(" ")[0] + " …"
    return f"{type(error).__name__}: {reason}" if reason else type(error).__name__


def _quote(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    return f": {text}" if 0 < len(text) <= 200 else ""
