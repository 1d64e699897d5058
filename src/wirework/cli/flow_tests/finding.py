"""Finds the test files and the cases that were asked for."""

import os
from collections.abc import Sequence
from pathlib import Path

from wirework.cli.flows import from_here
from wirework.cli.status import CallError
from wirework.core.problems import FlowError, Problem, suggest
from wirework.runtime.project import FLOW_ENDINGS, Project, flow_name, own_folders, project_root
from wirework.testing.shapes import RECORDING_ENDING, TEST_ENDING, Options
from wirework.testing.suites import Suite, load_suite


def load_suites(typed: Sequence[str], options: Options) -> tuple[list[Suite], list[Problem]]:
    problems: list[Problem] = []
    files = {os.path.realpath(file): file for path in typed for file in _files_at(Path(path), problems)}
    suites, projects = [], dict[Path, Project]()
    for file in files.values():
        root = project_root(file.absolute().parent)
        try:
            if root not in projects:
                projects[root] = Project(root)
            suites.append(load_suite(projects[root], file, options))
            problems += from_here(suites[-1].warnings, root)
        except FlowError as error:
            problems += from_here(error.problems, root)
    return suites, list({tuple(problem.values()): problem for problem in problems}.values())


def _files_at(path: Path, problems: list[Problem]) -> list[Path]:
    if os.path.isdir(path):  # noqa: PTH112 - never raises
        inside = [place / name for place, names in own_folders(path) for name in sorted(names) if name[0] != "."]
        found = [file for file in inside if file.name.endswith(TEST_ENDING)]
        for file in inside:
            if file.name.endswith(".test.yml") and file.with_name(file.name[:-9] + FLOW_ENDINGS[0]).exists():
                message = f"This file is not run. Rename it to end in {TEST_ENDING}."
                problems.append(Problem("bad-file", message, file=str(file)))
        if not found:
            message = f"No file here ends in {TEST_ENDING}. Write NAME{TEST_ENDING} beside NAME{FLOW_ENDINGS[0]}."
            problems.append(Problem("no-tests", message, file=str(path)))
        return found
    if path.name.endswith(FLOW_ENDINGS):
        path = path.with_name(flow_name(path) + TEST_ENDING)
    elif path.name.endswith(RECORDING_ENDING):  # as from "*.yaml"
        path = path.with_name(path.name.removesuffix(RECORDING_ENDING) + TEST_ENDING)
    if os.path.lexists(path):
        return [path]
    remedy = suggest(str(path), map(str, sorted(path.parent.glob(f"*{TEST_ENDING}")))) or " Check the path."
    problems.append(Problem("bad-file", f"There is no such file.{remedy}", file=str(path)))
    return []


def choose_cases(suites: Sequence[Suite], words: Sequence[str]) -> list[tuple[Suite, list[str]]]:
    chosen = []
    for suite in suites:
        titles = {case.name: f"{suite.file.path.name}::{case.name}".casefold() for case in suite.file.cases}
        if names := [name for name in titles if not words or any(word.casefold() in titles[name] for word in words)]:
            chosen.append((suite, names))
    if not chosen:
        remedy = suggest(words[0], (case.name for suite in suites for case in suite.file.cases), "cases")
        raise CallError(f'No case has "{words[0]}" in its name.{remedy}', "no-tests")
    return chosen
