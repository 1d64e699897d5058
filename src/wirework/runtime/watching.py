"""Noticing that a project's files may have changed."""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass, field
from pathlib import Path

from wirework.runtime.project import own_folders

_QUIET_MS = 50
"""Editors save in several steps. A change counts once this long has passed without another."""
_TICK_MS = 250
_POLL_SECONDS = 1.0

logger = logging.getLogger("wirework")


@dataclass(slots=True)
class Survey:
    """The folders of a project, and a stamp of each file that matters, by its path in the project."""

    folders: set[str] = field(default_factory=set)
    stamps: dict[str, tuple[int, ...]] = field(default_factory=dict)

    @classmethod
    def of(cls, root: Path, matters: Callable[[str], bool]) -> "Survey":
        survey = cls()
        for folder, files in own_folders(root):
            survey.folders.add(str(folder))
            prefix = "" if folder == root else f"{folder.relative_to(root).as_posix()}/"
            for path in filter(matters, (prefix + name for name in files)):
                with contextlib.suppress(OSError):
                    status = (root / path).stat()
                    survey.stamps[path] = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return survey

    def changed_since(self, earlier: "Survey") -> set[str]:
        return {path for path, _ in self.stamps.items() ^ earlier.stamps.items()}


async def hints(root: Path, folders: Callable[[], set[str]], matters: Callable[[str], bool]) -> AsyncGenerator[None]:
    """Yields whenever the project deserves a new survey, after which `folders` may give others to watch."""
    while True:
        watched = folders()
        try:
            async with contextlib.aclosing(_notices(root, watched, matters)) as notices:
                async for _ in notices:
                    yield
                    if folders() != watched:
                        break
        except FileNotFoundError:
            await asyncio.sleep(_TICK_MS / 1000)
            yield
        except (OSError, RuntimeError, UnicodeError) as error:
            logger.warning("The system cannot watch the project's files, so they are checked every second: %s", error)
            break
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        yield


async def _notices(root: Path, folders: set[str], matters: Callable[[str], bool]) -> AsyncGenerator[None]:
    from watchfiles import awatch

    # Folder by folder: a recursive watch would spend the system's watches on node_modules, and wake for every commit.
    batches = awatch(
        *(folders or [root]),
        watch_filter=None,
        recursive=False,
        step=_QUIET_MS,
        rust_timeout=_TICK_MS,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    is_first = True
    async with contextlib.aclosing(batches):
        async for batch in batches:
            places = {place for _, place in batch}
            if places & folders:
                # A folder that was replaced by another of its name has lost its watch.
                yield
                return
            paths = (Path(os.path.relpath(place, root)).as_posix() for place in places)
            # The first, even if empty, covers what happened before the watch was in place.
            if is_first or any(map(os.path.isdir, places)) or any(map(matters, paths)):
                yield
            is_first = False
