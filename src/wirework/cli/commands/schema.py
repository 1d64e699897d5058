"""`wirework schema`."""

from wirework.cli import status
from wirework.cli.options import ProjectFolder
from wirework.cli.terminal import terminal


def schema(project: ProjectFolder = None) -> int:
    """Print a JSON Schema of flow files, for text editors."""
    out = terminal()
    from wirework.cli.flows import from_here
    from wirework.cli.problems import show_problems
    from wirework.cli.projects import find_project
    from wirework.editing.flow_schema import flow_schema

    found = find_project(project)
    show_problems(out, from_here(found.registry.problems, found.root))
    out.answer_json(flow_schema(found.registry))
    return status.DONE
