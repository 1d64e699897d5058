"""`wirework mcp`."""

from wirework.cli import status
from wirework.cli.options import ServedFolder
from wirework.cli.signals import leave_soon
from wirework.cli.terminal import OutputLost, terminal


def mcp(folder: ServedFolder = ".") -> int:
    """Offer a project's flows as MCP tools. It speaks on standard input and output."""
    out = terminal()
    import asyncio

    from wirework.cli.cluster import open_service
    from wirework.cli.serving import open_project
    from wirework.runtime.service import MOST_RUNS
    from wirework.server.mcp_stdio import Wire, serve_stdio

    wire = Wire(out.answer)
    service = open_service(open_project(folder), MOST_RUNS, has_schedules=False)
    out.say(f"Offering {', '.join(flow.name for flow in service.library.valid()) or 'no flows'} over MCP")

    async def serve() -> None:
        outcome = status.FAILED
        try:
            await serve_stdio(service, wire)
            outcome = status.DONE
        except* OutputLost:
            out.say("The client has stopped reading.")
            outcome = status.DONE
        finally:
            # A thread may still be waiting for input.
            leave_soon(outcome)

    asyncio.run(serve())
    return status.DONE
