"""Paths that a flow names."""

from pathlib import Path, PureWindowsPath

from wirework.core.errors import NodeError


def project_path(root: Path, written: str) -> Path:
    """The real place of a path in the project. With links resolved, it may not leave it or reach a dot name."""

    def refuse(reason: str) -> NodeError:
        return NodeError("bad-path", f'The path "{written}" {reason}')

    if not written.strip() or "\0" in written:
        raise refuse("is not a file name. Write a path relative to the project, such as docs/policy.md.")
    root = root.resolve()
    # A flow written on Windows runs elsewhere too.
    relative = Path(written.replace("\\", "/"))
    if relative.is_absolute() or PureWindowsPath(written).drive:
        raise refuse("is absolute. Write it relative to the project's folder.")
    try:
        place = (root / relative).resolve()
        place.exists()
    except (OSError, RuntimeError, ValueError) as error:
        raise refuse(f"cannot be followed: {getattr(error, 'strerror', None) or error}.") from None
    if not place.is_relative_to(root):
        raise refuse("leaves the project. Move the file into the project's folder.")
    if any(part.startswith(".") for part in place.relative_to(root).parts):
        raise refuse("reaches a name that starts with a dot, which flows may not read. Rename or move the file.")
    return place
