"""A folder with flows, settings, secrets and custom nodes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wirework.compiler.compile import Compiled, Compiler
from wirework.core.document import Document
from wirework.core.errors import NodeError
from wirework.core.paths import project_path
from wirework.core.problems import FlowError, Problem, suggest
from wirework.core.reading import document_from_dict, read_document
from wirework.engine.storage import Store
from wirework.models.catalog import reference_fault
from wirework.nodes.builtin import BUILTIN_NODES
from wirework.runtime.flow import Flow
from wirework.runtime.memory_store import MemoryStore
from wirework.runtime.settings import read_settings
from wirework.runtime.variables import Variables
from wirework.sdk.discovery import discover
from wirework.sdk.registry import Registry

SETTINGS_FILE = "wirework.toml"
FLOW_ENDINGS = (".flow.yaml", ".flow.json")


def flow_name(path: Path) -> str:
    return next((path.name[: -len(ending)] for ending in FLOW_ENDINGS if path.name.endswith(ending)), path.stem)


class Project:
    """Also the compiler's `Environment`."""

    def __init__(self, root: Path, nodes: Iterable[object] = ()) -> None:
        self.root = root.resolve()
        self.settings = read_settings(self.root)
        self.variables = Variables(self.root)
        self.registry = Registry(BUILTIN_NODES)
        self.store: Store = MemoryStore()
        discover(self.registry, self.root)
        for declared in nodes:
            self.registry.add(declared)

    @classmethod
    def of_folder(cls, folder: Path, nodes: Iterable[object] = ()) -> "Project":
        folder = folder.resolve()
        return cls(next((at for at in (folder, *folder.parents) if (at / SETTINGS_FILE).is_file()), folder), nodes)

    @classmethod
    def of_flow(cls, path: Path, nodes: Iterable[object] = ()) -> "Project":
        return cls.of_folder(path.absolute().parent, nodes)

    def check(self, path: Path) -> list[Problem]:
        return self._compile(*self._read(path)).problems

    def load(self, path: Path) -> Flow:
        return self._flow_of(flow_name(path), self._compile(*self._read(path)))

    def load_dict(self, data: Any) -> Flow:
        document, found = document_from_dict(data)
        return self._flow_of((document and document.name) or "flow", self._compile(document, found))

    def _read(self, path: Path) -> tuple[Document | None, list[Problem]]:
        place = path.absolute().parent.resolve() / path.name
        return read_document(path, Path(os.path.relpath(place, self.root)).as_posix())

    def _compile(self, document: Document | None, found: list[Problem]) -> Compiled:
        compiled = Compiler(self).compile(document, found)
        return compiled._replace(problems=[*compiled.problems, *self.registry.problems])

    def _flow_of(self, name: str, compiled: Compiled) -> Flow:
        if compiled.plan is None:
            raise FlowError(compiled.problems)
        return Flow(name, compiled.plan, self, compiled.problems)

    def has_secret(self, name: str) -> bool:
        return self.variables.get(name) is not None

    def model_fault(self, reference: str) -> str | None:
        return reference_fault(reference, self.settings.providers)

    def locate(self, written: str) -> str:
        place = project_path(self.root, written)
        if not place.exists():
            beside = [entry.name for entry in place.parent.iterdir()] if place.parent.is_dir() else []
            remedy = suggest(place.name, (name for name in beside if not name.startswith(".")))
            raise NodeError(
                "bad-path", f'There is no "{written}". Paths are relative to the project\'s folder.{remedy}'
            )
        return place.relative_to(self.root).as_posix()

    def read_flow(self, located: str) -> tuple[Document | None, list[Problem]]:
        return read_document(self.root / located, located)
