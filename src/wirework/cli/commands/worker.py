"""`wirework worker`."""

from typing import Annotated

import typer

from wirework.cli import status
from wirework.cli.options import Grace, ServedFolder
from wirework.cli.signals import leave_soon
from wirework.cli.status import CallError
from wirework.cli.terminal import terminal


def worker(
    folder: ServedFolder = ".",
    max_runs: Annotated[int, typer.Option(metavar="N", min=1, help="Runs that it plays at a time.")] = 100,
    grace: Grace = 25,
) -> int:
    """Play the runs that servers accept, on PostgreSQL and Temporal."""
    out = terminal()
    import asyncio
    import logging

    from wirework.cli.cluster import link_of
    from wirework.cli.logs import server_log
    from wirework.cli.serving import open_project
    from wirework.runtime.service import Service
    from wirework.runtime.tracing import traced

    project = open_project(folder)
    link = link_of(project)
    if link is None:
        raise CallError(
            "A worker needs WIREWORK_STORE (a postgresql:// URL) and WIREWORK_TEMPORAL (HOST:PORT). "
            "On one machine, wirework serve does without."
        )
    from wirework.distributed.worker import WorkerProcess

    def announce() -> None:
        logging.getLogger("wirework").info('Taking runs from the queue "%s" (Ctrl-C stops it)', link.queue)

    async def work() -> None:
        await WorkerProcess(service, link, max_runs, grace).run(announce)
        # Temporal's SDK waits for ever to say goodbye to a server that is not there.
        leave_soon(status.DONE)

    with server_log(project, as_json=not out.is_live) as log:
        service = Service(project)
        log.follow(service)
        with traced(service.runs):
            asyncio.run(work())
    return status.DONE
