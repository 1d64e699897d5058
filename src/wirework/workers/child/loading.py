"""Users' code as a module."""

import contextlib
import importlib
import linecache
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

CODE_FILE = "<code>"
_CODE_MODULE = "__flow_code__"
_PROJECT_PACKAGE = "__project__"


@contextlib.contextmanager
def module_of(source: str) -> Iterator[ModuleType]:
    """Run code from a flow as a new module. Dataclasses and pickle need to find it by name."""
    module = sys.modules[_CODE_MODULE] = ModuleType(_CODE_MODULE)
    linecache.cache[CODE_FILE] = (len(source), None, [f"{line}\n" for line in source.split("\n")], CODE_FILE)
    try:
        exec(compile(source, CODE_FILE, "exec", dont_inherit=True), vars(module))
        yield module
    finally:
        sys.modules.pop(_CODE_MODULE, None)


@contextlib.contextmanager
def module_at(file: str) -> Iterator[ModuleType]:
    """Run a file of the project. It is found by its place, since an installed package may have its name."""
    root = Path.cwd()
    parts = Path(file).with_suffix("").parts
    # A package of our own over the project's folder lets relative imports work from any depth.
    package = sys.modules[_PROJECT_PACKAGE] = ModuleType(_PROJECT_PACKAGE)
    package.__path__ = [str(root)]
    try:
        yield importlib.import_module(".".join([_PROJECT_PACKAGE, *(parts[:-1] if parts[-1] == "__init__" else parts)]))
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == _PROJECT_PACKAGE]:
            del sys.modules[name]
