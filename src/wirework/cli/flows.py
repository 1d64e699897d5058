"""From the paths that were typed to checked flows. A problem's `file` is relative to the current folder here."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NoReturn

import typer

from wirework.cli import status
from wirework.cli.problems import show_problems, show_verdict
from wirework.cli.terminal import terminal
from wirework.core.problems import FlowError, Problem, suggest
from wirework.runtime.loading import LoadedFlow, load_file
from wirework.runtime.project import FLOW_ENDINGS, Project, flow_files, project_root


def load_flow(typed: str, *, as_json: bool = False) -> tuple[Project, LoadedFlow]:
    """The flow, with its warnings shown. For an invalid one, the command ends as `check` would."""
    path = Path(typed)
    root = Path()
    try:
        if problem := _not_a_file(path):
            raise FlowError([problem])
        root = project_root(path.absolute().parent)
        project = Project.of_flow(path)
        loaded = load_file(project, path)
    except FlowError as error:
        refuse(error, root, as_json=as_json)
    show_problems(terminal(), from_here(loaded.warnings, root))
    return project, loaded


def refuse(error: FlowError, root: Path, *, as_json: bool = False, stored_in: str | None = None) -> NoReturn:
    """End the command as `check` would. `stored_in` is the run, if the problems are in its copy of a flow."""
    if stored_in is not None:
        terminal().say(
            f"Run {stored_in} keeps its flow as it was when it began, and that no longer compiles. "
            "The run is unchanged. Restore the custom nodes and settings that it needs, and try again.\n"
        )
    # The file may have been edited since the copy was made, so its lines would be the wrong ones.
    show_verdict(from_here(error.problems, root), as_json=as_json, quotes=stored_in is None)
    raise typer.Exit(status.INVALID) from None


def check_paths(typed: Iterable[str]) -> tuple[int, list[Problem]]:
    """How many flows the files and folders hold, and their problems. What flows have in common is reported once."""
    problems: list[Problem] = []
    files: dict[str, Path] = {}
    for path in map(Path, typed):
        found = list(flow_files(path)) if os.path.isdir(path) else [path]  # noqa: PTH112 - never raises
        files.update({os.path.realpath(file): file for file in found})
        if not found:
            remedy = 'Name a file, or run "wirework init" to make a first flow.'
            problems.append(
                Problem("bad-file", f"No file here ends in {' or '.join(FLOW_ENDINGS)}. {remedy}", file=str(path))
            )
    projects: dict[Path, Project] = {}
    for file in files.values():
        earlier = {tuple(problem.values()) for problem in problems}
        problems += [problem for problem in _check(file, projects) if tuple(problem.values()) not in earlier]
    return len(files), problems


def _check(path: Path, projects: dict[Path, Project]) -> list[Problem]:
    if problem := _not_a_file(path):
        return [problem]
    root = project_root(path.absolute().parent)
    try:
        if root not in projects:
            projects[root] = Project.of_flow(path)
    except FlowError as error:
        return from_here(error.problems, root)
    return from_here(projects[root].check(path), root)


def _not_a_file(path: Path) -> Problem | None:
    try:
        path.stat()
    except FileNotFoundError:
        message = "There is no such file." + (_nearest(path) or " Check the path.")
    except OSError as error:
        message = f"The file cannot be read: {error.strerror}. Check the path and its permissions."
    else:
        if not path.is_dir():
            return None
        inside = next(flow_files(path), None)
        message = "This is a folder. Name a flow's file" + (f', such as "{inside}".' if inside else ".")
    return Problem("bad-file", message, file=str(path))


def _nearest(path: Path) -> str:
    beside = [str(flow) for ending in FLOW_ENDINGS for flow in sorted(path.parent.glob(f"*{ending}"))]
    return suggest(str(path) if path.suffix else f"{path}{FLOW_ENDINGS[0]}", beside)


def from_here(problems: Iterable[Problem], root: Path) -> list[Problem]:
    return [Problem(**{**problem, "file": problem.file and _relative(root / problem.file)}) for problem in problems]


def _relative(path: Path) -> str:
    try:
        return Path(os.path.relpath(path)).as_posix()
    except ValueError:  # on another drive
        return str(path)
