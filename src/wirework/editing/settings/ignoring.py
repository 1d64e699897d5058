"""Keeping `.env` out of git."""

import subprocess
from pathlib import Path

from wirework.editing.settings.saved_text import SavedText
from wirework.runtime.env_file import ENV_FILE
from wirework.runtime.starter import IGNORE_FILE

_GIT_SECONDS = 10


def keep_env_from_git(root: Path) -> list[str]:
    """Gives what the user should be told. A folder that is no repository may become one, so it gets the line too."""
    notes = []
    is_ignored = _git_ignores(root, "--no-index")
    if not is_ignored:
        rules = SavedText.read(root / IGNORE_FILE)
        is_listed = not {ENV_FILE, f"/{ENV_FILE}"}.isdisjoint(rules.text.splitlines())
        if not is_listed or (is_ignored is False and "!" in rules.text.rpartition(f"\n{ENV_FILE}")[2]):
            rules.with_line(ENV_FILE).write()
            notes.append(f"{ENV_FILE} was added to {IGNORE_FILE}.")
    if _git_ignores(root) is False:
        remedy = f"Run `git rm --cached {ENV_FILE}`, and see that {IGNORE_FILE} is UTF-8."
        notes.append(f"Git still sees {ENV_FILE}, so a commit could publish its secrets. {remedy}")
    return notes


def _git_ignores(root: Path, *options: str) -> bool | None:
    """None without git or a repository."""
    # A repository's own settings could name a program as its monitor.
    command = ["git", "-c", "core.fsmonitor=false", "check-ignore", "--quiet", *options, ENV_FILE]
    try:
        done = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return {0: True, 1: False}.get(done.returncode)
