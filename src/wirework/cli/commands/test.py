"""`wirework test`."""

from typing import Annotated

import typer

from wirework.cli.options import Model
from wirework.cli.status import CallError
from wirework.cli.terminal import terminal


def test(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH", help="Test files, flows, or folders to search. By default, this folder."),
    ] = None,
    words: Annotated[
        list[str] | None, typer.Option("-k", metavar="TEXT", help="Run only the cases whose name or file has this.")
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Call the real model and tools, and record their answers for later runs.")
    ] = False,
    model: Model = None,
    send: Annotated[bool, typer.Option("--send", help="Really send mail, Slack and HTTP writes.")] = False,
    timeout: Annotated[
        float | None,
        typer.Option("--timeout", metavar="SECONDS", help="The time limit of a case that sets none.  [default: 60]"),
    ] = None,
    junit: Annotated[str | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML.")] = None,
) -> int:
    """Run the tests of flows, which are in *.test.yaml files."""
    out = terminal()
    if timeout is not None and not 0 < timeout < float("inf"):
        raise CallError("--timeout must be a number of seconds above 0.")
    from wirework.cli.flow_tests.running import run_tests
    from wirework.testing.shapes import DEFAULT_TIMEOUT, Options

    options = Options(record=record, model=model, send=send, timeout=timeout or DEFAULT_TIMEOUT)
    return run_tests(out, paths or ["."], words or [], options, junit)
