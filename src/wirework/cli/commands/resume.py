"""`wirework resume`."""

from wirework.cli.options import AsJson, ProjectFolder, RunId
from wirework.cli.terminal import terminal


def resume(run: RunId, project: ProjectFolder = None, as_json: AsJson = False) -> int:
    """Go on with a run that failed or was interrupted. All that it had done is reused."""
    out = terminal()
    from wirework.cli.display import TurnDisplay
    from wirework.cli.projects import find_project, runs_holding
    from wirework.cli.turn import exit_status_of, go_on

    runs = runs_holding(run, find_project(project, as_json=as_json))
    return exit_status_of(go_on(runs, run, None, TurnDisplay(out, runs.project.root, as_json=as_json)))
