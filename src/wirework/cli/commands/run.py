"""`wirework run`."""

from typing import Annotated

import typer

from wirework.cli import status
from wirework.cli.options import AsJson, FlowFile, Model, Session, User
from wirework.cli.signals import leave_soon
from wirework.cli.terminal import terminal


def run(
    file: FlowFile,
    message: Annotated[
        str | None, typer.Argument(metavar="MESSAGE", help='What the user says; "-" reads it from standard input.')
    ] = None,
    data: Annotated[str | None, typer.Option("--data", metavar="JSON", help="Data to send with the turn.")] = None,
    session: Session = None,
    user: User = None,
    model: Model = None,
    as_json: AsJson = False,
) -> int:
    """Run one turn of a flow and print the reply."""
    out = terminal()
    import asyncio

    from wirework.cli.display import TurnDisplay
    from wirework.cli.flows import load_flow
    from wirework.cli.inputs import read_data, read_message
    from wirework.cli.turn import take_turn

    request = {"data": read_data(data), "session": session, "user": user, "model": model}
    flow = load_flow(file, as_json=as_json)
    text = read_message(message)
    with asyncio.Runner() as runner:
        ending = runner.run(take_turn(flow, TurnDisplay(out, as_json=as_json), text, **request))
        exit_status = status.of_run(ending.result.status)
        leave_soon(exit_status)
    return exit_status
