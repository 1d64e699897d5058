"""`wirework export`."""

from typing import Annotated

import typer

from wirework.cli import status
from wirework.cli.options import FlowFile, Model, text_option
from wirework.cli.terminal import terminal

_AGENT = typer.Option("--agent", metavar="ID", callback=text_option, help="The agent, if the flow has several.")


def export(flow: FlowFile, agent: Annotated[str | None, _AGENT] = None, model: Model = None) -> int:
    """Print an agent as plain Google ADK code."""
    terminal()
    from wirework.cli.flows import load_flow
    from wirework.export import export_agent

    exported = export_agent(*load_flow(flow), agent, model)
    terminal().answer(exported.code)
    for note in exported.notes:
        terminal().say(("note", "yellow"), f": {note}")
    return status.DONE
