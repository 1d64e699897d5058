"""Importing a project's Python files into this process: afresh each time, and apart from other projects' files."""

import contextlib
import importlib
import importlib.util
import linecache
import sys
import threading
from collections.abc import Callable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

PACKAGE = "wirework_nodes"

_lock = threading.RLock()
_current_root: Path | None = None
_owned: set[str] = set()
"""The names in `sys.modules` that were found in the current project."""


class _FreshLoader(SourceFileLoader):
    """Bytecode caches go by size and whole seconds, and so miss a quick edit."""

    def get_code(self, fullname: str) -> CodeType:
        linecache.cache.pop(self.path, None)
        return self.source_to_code(self.get_data(self.path), self.path)


class _ProjectFinder(FileFinder):
    def __init__(self, path: str) -> None:
        super().__init__(path, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_FreshLoader, [".py"]))

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = super().find_spec(fullname, target)
        # A bare folder may still lose to an installed package of its name, so `_forget` looks at it again.
        if spec is not None:
            _owned.add(fullname)
        return spec


def _path_hook(path: str) -> _ProjectFinder:
    """Claims the project's folder, and those of the packages that were found in it."""
    root = _current_root
    if root is not None and Path(path).is_relative_to(root):
        parts = Path(path).relative_to(root).parts
        if not parts or (".".join(parts) in _owned and path not in sys.path):
            return _ProjectFinder(path)
    raise ImportError


@contextlib.contextmanager
def project_imports(root: Path) -> Iterator[Callable[[Path], ModuleType]]:
    """Make the project importable in place of the last one, and give a function that imports a node file.

    The project stays importable afterwards, for the imports that nodes make while they run.
    """
    with _lock:
        _forget()
        _enter(root)
        package = _new_package(root / PACKAGE)

        def load(file: Path) -> ModuleType:
            if file.stem == "__init__":
                _FreshLoader(PACKAGE, str(file)).exec_module(package)
                return package
            if "." in file.stem:
                raise ImportError("Python cannot import a file with a second dot in its name. Rename it.")
            return importlib.import_module(f"{PACKAGE}.{file.stem}")

        yield load


_added_path: list[str] = []


def _enter(root: Path) -> None:
    global _current_root
    _current_root = root
    if _path_hook not in sys.path_hooks:
        sys.path_hooks.insert(0, _path_hook)
    _drop_finders(root)
    if str(root) not in sys.path:
        # Last, so that a project's email.py cannot replace a module that the server needs.
        sys.path.append(str(root))
        _added_path.append(str(root))


def _forget() -> None:
    for name in [name for name in sys.modules if name.partition(".")[0] == PACKAGE]:
        del sys.modules[name]
    if _current_root is None:
        return
    for name in [name for name in _owned if _lies_in(sys.modules.get(name), _current_root / name.partition(".")[0])]:
        del sys.modules[name]
    _owned.clear()
    _drop_finders(_current_root)
    while _added_path:
        with contextlib.suppress(ValueError):
            sys.path.remove(_added_path.pop())


def _lies_in(module: ModuleType | None, place: Path) -> bool:
    spec = getattr(module, "__spec__", None)
    if spec is None:
        return False
    if spec.origin is not None:
        return isinstance(spec.loader, _FreshLoader)
    return any(Path(folder).is_relative_to(place) for folder in vars(spec.submodule_search_locations)["_path"])


def _drop_finders(root: Path) -> None:
    for path, finder in list(sys.path_importer_cache.items()):
        if isinstance(finder, _ProjectFinder) or path == str(root):
            del sys.path_importer_cache[path]


def _new_package(folder: Path) -> ModuleType:
    spec = ModuleSpec(PACKAGE, None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    package = sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
    package.__file__ = str(folder / "__init__.py")
    _owned.add(PACKAGE)
    sys.path_importer_cache[str(folder)] = _ProjectFinder(str(folder))
    return package
