"""Importing a project's Python files: afresh each time, and apart from other projects' files."""

import builtins
import contextlib
import importlib
import importlib.util
import linecache
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES, ExtensionFileLoader, FileFinder, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

PACKAGE = "wirework_nodes"

_lock = threading.RLock()
_LIBRARIES = (Path(__file__).parents[1], Path(linecache.__file__).parent)


def is_project_file(file: Path, root: Path) -> bool:
    """Python, a virtual environment and Wirework itself may all lie inside a project's folder."""
    if not file.is_relative_to(root) or any(file.is_relative_to(library) for library in _LIBRARIES):
        return False
    return not any(part.endswith("-packages") for part in file.relative_to(root).parts)


class _FreshLoader(SourceFileLoader):
    """Bytecode caches go by size and whole seconds, and so miss a quick edit."""

    builtins: dict[str, Any] | None = None

    def get_code(self, fullname: str) -> CodeType:
        linecache.cache.pop(self.path, None)
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        if self.builtins is not None:
            vars(module)["__builtins__"] = self.builtins
        super().exec_module(module)


class _ProjectFinder(FileFinder):
    def __init__(self, path: str, project: "ProjectImports") -> None:
        super().__init__(path, (ExtensionFileLoader, EXTENSION_SUFFIXES), (_FreshLoader, [".py"]))
        self._project = project

    def find_spec(self, fullname: str, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = super().find_spec(fullname, target)
        if spec is not None:
            self._project.adopt(spec)
        return spec


class ProjectImports:
    """One reading of a project. Its modules stand in `sys.modules` until another reading takes its place."""

    _installed: "ProjectImports | None" = None

    def __init__(self, root: Path, *, is_alone: bool = False) -> None:
        """`is_alone` says that the project stays active for as long as its code runs."""
        self._root = root
        self._specs: dict[str, ModuleSpec] = {}
        self._set_aside: dict[str, ModuleType] = {}
        self._folders = {str(root)}
        # An import inside a function may run long after another project was loaded.
        self._builtins = None if is_alone else {**vars(builtins), "__import__": self._import}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Make the project importable: after the standard library, and before installed packages."""
        with _lock:
            self._install()
            if self._claim in sys.path_hooks:
                yield
                return
            with self._on_path():
                yield

    def load_node_file(self, file: Path) -> ModuleType:
        """Import a file of the `wirework_nodes` folder, while the project is active."""
        package = sys.modules[PACKAGE] if PACKAGE in self._specs else self._new_package()
        if file.stem == "__init__":
            loader = _FreshLoader(PACKAGE, str(file))
            loader.builtins = self._builtins
            loader.exec_module(package)
            return package
        if "." in file.stem:
            raise ImportError("Python cannot import a file with a second dot in its name. Rename it.")
        return importlib.import_module(f"{PACKAGE}.{file.stem}")

    def adopt(self, spec: ModuleSpec) -> None:
        if isinstance(spec.loader, ExtensionFileLoader):
            return
        self._specs[spec.name] = spec
        self._folders.update(spec.submodule_search_locations or ())
        if isinstance(spec.loader, _FreshLoader):
            spec.loader.builtins = self._builtins

    def _import(self, name: str, *args: Any, **kwargs: Any) -> ModuleType:
        with self.active():
            return builtins.__import__(name, *args, **kwargs)

    def _install(self) -> None:
        previous = ProjectImports._installed
        if previous is self:
            return
        if previous is not None:
            previous._withdraw()
        sys.modules.update(self._set_aside)
        ProjectImports._installed = self

    def _withdraw(self) -> None:
        names = [name for name in self._specs if name in sys.modules]
        # A bare folder loses to an installed package of its name, which then is not ours to remove.
        ours = [name for name in names if self._specs[name].origin or not getattr(sys.modules[name], "__file__", None)]
        self._set_aside = {name: sys.modules.pop(name) for name in ours}

    @contextlib.contextmanager
    def _on_path(self) -> Iterator[None]:
        root = str(self._root)
        is_new = root not in sys.path
        if is_new:
            libraries = (index for index, entry in enumerate(sys.path) if str(entry).endswith("-packages"))
            sys.path.insert(next(libraries, len(sys.path)), root)
        sys.path_hooks.insert(0, self._claim)
        self._drop_finders()
        try:
            yield
        finally:
            with contextlib.suppress(ValueError):
                sys.path_hooks.remove(self._claim)
                if is_new:
                    sys.path.remove(root)
            self._drop_finders()

    def _claim(self, path: str) -> _ProjectFinder:
        if path not in self._folders:
            raise ImportError
        return _ProjectFinder(path, self)

    def _drop_finders(self) -> None:
        for folder in self._folders:
            sys.path_importer_cache.pop(folder, None)

    def _new_package(self) -> ModuleType:
        for name in [name for name in sys.modules if name.partition(".")[0] == PACKAGE]:
            del sys.modules[name]
        folder = self._root / PACKAGE
        spec = ModuleSpec(PACKAGE, None, origin=str(folder), is_package=True)
        spec.submodule_search_locations = [str(folder)]
        self.adopt(spec)
        self._drop_finders()
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        return sys.modules[PACKAGE]
