"""Arguments that several commands share."""

import os
from typing import Annotated

import typer

from wirework.cli.status import CallError


def checked_text(typed: str | None, name: str) -> str | None:
    """Python keeps an argument's undecodable bytes as lone surrogates, which no model or file accepts."""
    if typed is None or not any("\ud800" <= character <= "\udfff" for character in typed):
        return typed
    try:
        return os.fsencode(typed).decode("utf-8")
    except UnicodeError:
        raise CallError(f"{name} is not UTF-8 text. Set the terminal's encoding to UTF-8.") from None


def text_option(parameter: typer.CallbackParam, typed: str | None) -> str | None:
    return checked_text(typed, f"--{parameter.name}")


def _run_id(typed: str) -> str | None:
    return checked_text(typed, "RUN")


RunId = Annotated[str, typer.Argument(metavar="RUN", callback=_run_id, help="The run's id.")]
ProjectFolder = Annotated[
    str | None, typer.Option("--project", metavar="DIR", help="The project, if it is not the current folder's.")
]
ServedFolder = Annotated[str, typer.Argument(metavar="DIR", help="The project's folder.")]
Grace = Annotated[float, typer.Option(metavar="SECONDS", min=0, help="How long a shutdown waits for runs.")]
FlowFile = Annotated[str, typer.Argument(metavar="FLOW", help="The flow's file.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")]
Session = Annotated[
    str | None,
    typer.Option("--session", metavar="S", callback=text_option, help="The conversation that turns belong to."),
]
User = Annotated[str | None, typer.Option("--user", metavar="U", callback=text_option, help="Who is speaking.")]
Model = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="M", callback=text_option, help="The model for nodes that name none, as provider:name."
    ),
]
