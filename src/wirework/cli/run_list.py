"""A project's runs, as a table and as JSON."""

from collections.abc import Sequence
from typing import Any

from wirework.cli.table import room_for_last, show_heads, show_row, style_of, widths_of
from wirework.cli.terminal import Part, Terminal
from wirework.cli.wording import dollars, duration, local_time, one_line
from wirework.core.clock import iso_time
from wirework.engine.storage import StoredRun
from wirework.runtime.result import result_of

_HEADS = ("RUN", "FLOW", "STATUS", "STARTED", "TIME", "TOKENS", "COST", "MESSAGE")
_NUMBERS = (4, 5, 6)
_SHORTEST_MESSAGE = 12


def listed(run: StoredRun) -> dict[str, Any]:
    about = {"started": iso_time(run.started), "session": run.request.session, "user": run.request.user}
    return result_of(run).to_dict(nodes=False) | about


def show_runs(out: Terminal, runs: Sequence[StoredRun]) -> None:
    rows = [_row(run) for run in runs]
    room = room_for_last(out, _HEADS, rows)
    for row, run in zip(rows, runs, strict=True):
        row.append(one_line(run.request.message, room) if room >= _SHORTEST_MESSAGE else "")
    widths = widths_of(_HEADS, rows)
    show_heads(out, _HEADS, widths, _NUMBERS)
    for row in rows:
        show_row(out, row, widths, _NUMBERS)


def _row(run: StoredRun) -> list[Part]:
    status, tokens = run.outcome.status, run.usage.prompt_tokens + run.usage.completion_tokens
    return [
        run.run_id,
        one_line(run.flow, 30),
        (status, style_of(status)),
        local_time(run.started),
        "" if run.finished is None else duration(run.finished - run.started),
        f"{tokens:,}" if tokens else "",
        dollars(run.usage.cost),
    ]
