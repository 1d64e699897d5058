"""A flow's own test file, NAME.test.yaml: its cases, their results, and adding one."""

import hashlib
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from wirework.core import limits
from wirework.core.problems import FlowError, Problem
from wirework.core.reading import parse_yaml
from wirework.core.textfiles import TextError, decode_text, read_bytes
from wirework.editing.disk import ChangedMeanwhile, create_file, explained, replace_file
from wirework.editing.flow_file import real_place
from wirework.editing.flow_tests.companions import beside
from wirework.editing.flow_tests.rewriting import rewritten
from wirework.editing.patching.values import Traced
from wirework.editing.patching.writing import Writer
from wirework.editing.shapes import ProjectProblem, Shape, project_problem
from wirework.runtime.request import RequestError
from wirework.testing.cases import parse_test_file
from wirework.testing.results import FileResult
from wirework.testing.shapes import TEST_ENDING, CaseFile

_WRITING = threading.Lock()


class FlowTests(Shape):
    file: str
    """It need not exist yet."""
    revision: str
    cases: list[str]
    problems: list[ProjectProblem]


class CaseFailure(Shape):
    message: str
    line: int | None
    turn: int | None
    detail: str


class CaseOutcome(Shape):
    name: str
    seconds: float
    failures: list[CaseFailure]


class UnreachedBranch(Shape):
    flow: str
    node: str
    port: str


class OwnTests:
    """The file as it was when this was made. Everything here blocks, and may raise `RequestError`."""

    def __init__(self, root: Path, flow_file: str) -> None:
        self._root, self.flow = root, root / flow_file
        self.path = beside(self.flow, TEST_ENDING)
        self.file = self.path.relative_to(root).as_posix()
        with explained(f"{self.file} cannot be read"):
            is_there = os.path.lexists(self.path)
            self._raw = read_bytes(real_place(root, self.file), limits.FILE_BYTES) if is_there else None

    def listing(self, more: Iterable[Problem] = ()) -> FlowTests:
        names, problems = [], [*more]
        try:
            names = [] if self._raw is None else [case.name for case in self._parsed(self._raw).cases]
        except FlowError as error:
            problems = error.problems
        shown = [project_problem(each) for each in problems]
        revision = hashlib.sha256(self._raw or b"").hexdigest()
        return FlowTests(file=self.file, revision=revision, cases=names, problems=shown)

    def add(self, case: dict[str, Any]) -> None:
        raw = self._with(case)
        try:
            self._parsed(raw)
        except FlowError as error:
            raise RequestError("bad-request", f"{self.file} cannot hold this run. {_first_of(error)}") from None
        with _WRITING, explained(f"{self.file} was not saved, and is as it was"):
            try:
                if self._raw is None:
                    create_file(real_place(self._root, self.file), raw)
                else:
                    replace_file(real_place(self._root, self.file), raw, self._raw)
            except (ChangedMeanwhile, FileExistsError):
                raise RequestError("conflict", f"{self.file} changed just now. Save the test again.") from None
        self._raw = raw

    def _with(self, case: dict[str, Any]) -> bytes:
        if self._raw is None:
            return f"{Writer().entry('cases', [case], 0)}\n".encode()
        try:
            names = [each.name for each in self._parsed(self._raw).cases]
        except FlowError as error:
            message = f"{self.file} has a mistake, so it was left as it is. Mend it first. {_first_of(error)}"
            raise RequestError("conflict", message) from None
        if case["name"] in names:
            raise RequestError("conflict", f'{self.file} has a case called "{case["name"]}". Choose another name.')
        old = parse_yaml(decode_text(self._raw), self.file)[0]
        if raw := rewritten(self._raw, old, {**old, "cases": Traced([*enumerate(old["cases"]), (None, case)])}):
            return raw
        raise RequestError("conflict", f'{self.file} is written in a way that takes no new case. Make "cases" a list.')

    def _parsed(self, raw: bytes) -> CaseFile:
        try:
            read = parse_test_file(decode_text(raw), self.path, self.file)
        except TextError as error:
            raise FlowError([Problem("bad-file", str(error), file=self.file, line=error.line)]) from None
        if read.flow.resolve() != self.flow.resolve():
            message = f'Its "flow" is {read.flow.name}, not {self.flow.name}. Change that, or rename the file.'
            raise FlowError([Problem("bad-path", message, file=self.file, line=read.source.line(("flow",)))])
        return read


def outcomes_of(result: FileResult) -> list[CaseOutcome]:
    return [CaseOutcome.model_validate(case, from_attributes=True) for case in result.cases]


def unreached_in(result: FileResult) -> list[UnreachedBranch]:
    return [UnreachedBranch.model_validate(branch, from_attributes=True) for branch in result.unreached]


def _first_of(error: FlowError) -> str:
    return str(error.problems[0])
