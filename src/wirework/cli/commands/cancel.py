"""`wirework cancel`."""

from wirework.cli import status
from wirework.cli.options import AsJson, ProjectFolder, RunId
from wirework.cli.terminal import terminal

_PATIENCE_SECONDS = 5


def cancel(run: RunId, project: ProjectFolder = None, as_json: AsJson = False) -> int:
    """Stop a run for good, whichever process is playing it."""
    out = terminal()
    import asyncio
    import contextlib

    from wirework.cli.projects import find_project, runs_holding
    from wirework.engine.run_states import HELD
    from wirework.runtime.result import Result

    runs = runs_holding(run, find_project(project, as_json=as_json))

    async def stop() -> Result:
        await runs.cancel(run)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(runs.settled(run, entries=False), _PATIENCE_SECONDS)
        return await runs.result(run)

    result = asyncio.run(stop())
    if as_json:
        out.answer_json(result.to_dict())
    if result.status == "cancelled":
        out.say(f"Run {run} is cancelled.")
    elif result.status in HELD:
        out.say(f"Run {run} was told to stop, and has not yet. A side effect under way is allowed to finish.")
    else:
        out.say(f"Run {run} ended as {result.status} before it could be cancelled.")
    return status.DONE
