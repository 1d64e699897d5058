"""What the compiler needs to know about the project around a flow."""

from typing import Protocol

from wirework.core.document import Document
from wirework.core.problems import Problem
from wirework.sdk.registry import Registry


class Environment(Protocol):
    @property
    def registry(self) -> Registry: ...

    def has_secret(self, name: str) -> bool: ...

    def model_fault(self, reference: str) -> str | None:
        """Why a `provider:name` cannot be used in this project, or None."""

    def locate(self, written: str) -> str:
        """The one spelling of a path in the project. Raises NodeError if it is refused or names nothing."""

    def read_flow(self, located: str) -> tuple[Document | None, list[Problem]]: ...
