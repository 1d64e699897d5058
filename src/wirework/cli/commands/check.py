"""`wirework check`."""

from typing import Annotated

import typer

from wirework.cli import status
from wirework.cli.options import AsJson
from wirework.cli.terminal import terminal


def check(
    paths: Annotated[list[str], typer.Argument(metavar="FLOW", help="Flow files, or folders to search for them.")],
    as_json: AsJson = False,
) -> int:
    """Find every problem in flows, without running them."""
    terminal()
    from wirework.cli.flows import check_paths
    from wirework.cli.problems import show_verdict
    from wirework.core.problems import has_errors

    flows, problems = check_paths(paths)
    show_verdict(problems, as_json=as_json, flows=flows)
    return status.INVALID if has_errors(problems) else status.DONE
