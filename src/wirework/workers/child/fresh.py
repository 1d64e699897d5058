"""Giving each call the process as it was at the start. Installed libraries stay imported."""

import builtins
import contextlib
import inspect
import logging
import os
import sys
import threading
from collections.abc import Iterator, MutableMapping
from pathlib import Path
from typing import Any

from wirework.sdk.project_imports import ProjectImports, is_project_file


class FreshStart:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._environment = dict(os.environ)
        self._builtins = dict(vars(builtins))
        self._path = list(sys.path)
        self._output = os.dup(2)

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        os.chdir(self._root)
        # Set anew, since the last call may have closed or replaced them.
        os.dup2(self._output, 1)
        os.dup2(self._output, 2)
        sys.stdin = os.fdopen(os.open(os.devnull, os.O_RDONLY), encoding="utf-8")
        if sys.__stdout__ is None or sys.__stdout__.closed or sys.__stderr__ is None or sys.__stderr__.closed:
            sys.stdout = sys.stderr = os.fdopen(2, "w", 1, "utf-8", "backslashreplace", closefd=False)
        else:
            sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        if "random" in sys.modules:
            sys.modules["random"].seed()
        imported = set(sys.modules)
        try:
            with ProjectImports(self._root, is_alone=True).active():
                _reset_logging()
                yield
        finally:
            # Names that were added stay, since a library may have put them there when it was imported.
            vars(builtins).update(self._builtins)
            _flush()
            _restore(os.environ, self._environment)
            sys.path[:] = self._path
            self._forget_project_modules(sys.modules.keys() - imported)

    def _forget_project_modules(self, names: set[str]) -> None:
        """Also those that the code reached by adding a folder to `sys.path`."""
        for name in names:
            file = inspect.getattr_static(sys.modules.get(name), "__file__", None)
            if isinstance(file, str) and file.endswith(".py") and is_project_file(self._root / file, self._root):
                del sys.modules[name]


def has_leftovers(own_threads: int) -> bool:
    """Whether the code left a thread or a process running, which would spill into the next call."""
    if threading.active_count() > own_threads:
        return True
    if sys.platform == "win32":
        return False
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True


def _restore(current: MutableMapping[str, Any], original: dict[str, Any]) -> None:
    current.update({name: value for name, value in original.items() if current.get(name) != value})
    for name in [name for name in current if name not in original]:
        del current[name]


def _reset_logging() -> None:
    logging.disable(logging.NOTSET)
    logging.basicConfig(level=logging.INFO, format="%(levelname)s: %(message)s", force=True)
    for name, logger in list(logging.root.manager.loggerDict.items()):
        # A library sets up its logger once, when it is imported; the project's code does so in every call.
        if isinstance(logger, logging.Logger) and name.partition(".")[0] not in sys.modules:
            logger.handlers.clear()
            logger.setLevel(logging.NOTSET)
            logger.propagate = True


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
