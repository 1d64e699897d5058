"""`wirework approve`."""

from typing import Annotated

import typer

from wirework.cli.options import AsJson, ProjectFolder, RunId, text_option
from wirework.cli.terminal import terminal


def approve(
    run: RunId,
    id: Annotated[
        str | None, typer.Option("--id", metavar="ID", callback=text_option, help="The question, if there are several.")
    ] = None,
    reject: Annotated[bool, typer.Option("--reject", help="Say no.")] = False,
    value: Annotated[
        str | None, typer.Option("--value", metavar="JSON", help="Approve this in place of what was asked about.")
    ] = None,
    comment: Annotated[
        str | None, typer.Option("--comment", metavar="TEXT", callback=text_option, help="Send a remark along.")
    ] = None,
    project: ProjectFolder = None,
    as_json: AsJson = False,
) -> int:
    """Answer a paused run's question, and go on with the run."""
    out = terminal()
    from wirework.cli.display import TurnDisplay
    from wirework.cli.inputs import read_json
    from wirework.cli.projects import find_project, runs_holding
    from wirework.cli.turn import exit_status_of, go_on
    from wirework.runtime.request import NO_VALUE, make_answer

    sent = NO_VALUE if value is None else read_json(value, "--value", """'"some text"' or '{"amount": 5}'""")
    answering = make_answer(id, not reject, sent, comment)
    runs = runs_holding(run, find_project(project, as_json=as_json))
    return exit_status_of(go_on(runs, run, answering, TurnDisplay(out, runs.project.root, as_json=as_json)))
