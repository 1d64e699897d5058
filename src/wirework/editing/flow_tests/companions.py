"""A flow's test file and recording, which go where the flow goes."""

import errno
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wirework.core.problems import FlowError
from wirework.core.reading.documents import parse_yaml
from wirework.core.textfiles import TextError, decode_text
from wirework.editing.disk import ChangedMeanwhile, check_move, create_file, move_file, replace_file
from wirework.editing.flow_tests.rewriting import rewritten
from wirework.runtime.project import flow_name
from wirework.testing.shapes import RECORDING_ENDING, TEST_ENDING

Companions = Mapping[str, Path]
"""Files, by their ending."""


def beside(flow: Path, ending: str) -> Path:
    return flow.with_name(flow_name(flow) + ending)


def companions_of(flow: Path) -> Companions:
    """Nothing if the test file of its name says that it is about another flow."""
    named = _content(beside(flow, TEST_ENDING)).get("flow", flow.name)
    if isinstance(named, str) and Path(named).name != flow.name:
        return {}
    return {ending: path for ending in (TEST_ENDING, RECORDING_ENDING) if (path := beside(flow, ending)).is_file()}


def check_room(companions: Companions, flow: Path) -> None:
    """Raises OSError if they could not stand beside the flow."""
    for ending, path in companions.items():
        check_move(path, beside(flow, ending))


def copy_beside(companions: Companions, flow: Path) -> None:
    """Tests that are already there stay as they are. Raises OSError."""
    if not any(os.path.lexists(beside(flow, ending)) for ending in companions):
        for ending, path in companions.items():
            raw = path.read_bytes()
            create_file(beside(flow, ending), _pointing_at(flow, raw) if ending == TEST_ENDING else raw)


def move_beside(companions: Companions, flow: Path) -> None:
    """Raises OSError."""
    for ending, path in companions.items():
        move_file(path, beside(flow, ending))
    if TEST_ENDING in companions:
        path = beside(flow, TEST_ENDING).resolve()
        raw = path.read_bytes()
        if (pointed := _pointing_at(flow, raw)) != raw:
            try:
                replace_file(path, pointed, raw)
            except ChangedMeanwhile:
                raise OSError(errno.EBUSY, f'"{path.name}" changed just now') from None


def put_away(companions: Companions, version: Path) -> None:
    """Beside the kept text of their deleted flow. Raises OSError."""
    for ending, path in companions.items():
        create_file(version.with_name(version.name + ending), path.read_bytes())
        path.unlink()


def put_away_with(version: Path) -> Companions:
    kept = {ending: version.with_name(version.name + ending) for ending in (TEST_ENDING, RECORDING_ENDING)}
    return {ending: path for ending, path in kept.items() if path.is_file()}


def _pointing_at(flow: Path, raw: bytes) -> bytes:
    old = _parsed(raw)
    return ("flow" in old and rewritten(raw, old, {**old, "flow": flow.name})) or raw


def _content(path: Path) -> dict[str, Any]:
    return _parsed(path.read_bytes()) if path.is_file() else {}


def _parsed(raw: bytes) -> dict[str, Any]:
    """A broken file goes along as it is, and the Tests tab shows what is wrong with it."""
    try:
        value = parse_yaml(decode_text(raw), TEST_ENDING)[0]
    except (FlowError, TextError):
        return {}
    return value if isinstance(value, dict) else {}
