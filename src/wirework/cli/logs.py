"""A server's log: readable lines on a terminal, and else one JSON object a line."""

import asyncio
import contextlib
import io
import json
import logging
import time
from collections.abc import Iterator
from typing import Any

from wirework.cli.log_output import LineWriter, Printed
from wirework.cli.terminal import harmless
from wirework.core.clock import iso_time
from wirework.core.masking import Masker
from wirework.runtime.active_run import ActiveRun
from wirework.runtime.project import Project
from wirework.runtime.result import Result
from wirework.runtime.secrets import RunSecrets
from wirework.runtime.service import Service

_FIELDS = ("run_id", "flow", "status", "duration", "error", "usage")
_LINE_BREAKS = {ord(mark): ascii(mark)[1:-1] for mark in "\n\r\u2028\u2029"}

logger = logging.getLogger("wirework")


class Log(logging.Formatter):
    def __init__(self, project: Project, *, as_json: bool) -> None:
        super().__init__()
        self._project = project
        self._service: Service | None = None
        self._as_json = as_json

    def follow(self, service: Service) -> None:
        """Write a line for each of its runs, and hide the secrets that its flows read."""
        self._service = service
        service.runs.watchers.append(_log_ending)

    def format(self, record: logging.LogRecord) -> str:
        given = vars(record)
        told = {"message": record.getMessage(), **{name: given[name] for name in _FIELDS if name in given}}
        if record.exc_info:
            told["traceback"] = self.formatException(record.exc_info)
        if not given.get("is_masked"):
            # Any library may have put any object in a field.
            told = json.loads(json.dumps(told, default=str))
            for masker in self._maskers():
                told = masker.mask_value(told)
        if not self._as_json:
            return _readable(record, told)
        head = {"time": iso_time(record.created), "level": record.levelname.lower(), "logger": record.name}
        return json.dumps(head | told)

    def _maskers(self) -> set[Masker]:
        service = self._service
        project = self._project if service is None else service.project
        secrets = RunSecrets(project.settings, project.variables)
        if service is None:
            return {secrets.masker}
        for name in sorted({name for flow in service.library.valid() for name in flow.plan.secrets}):
            secrets.read(name)
        return {secrets.masker, *(active.services.masker for active in list(service.runs.active.values()))}


@contextlib.contextmanager
def server_log(project: Project, *, as_json: bool) -> Iterator[Log]:
    """Meanwhile all that Python code logs, warns of or prints goes to standard error in one format."""
    log, writer, root = Log(project, as_json=as_json), LineWriter(2), logging.getLogger()
    writer.setFormatter(log)
    # The checker's own progress would fill the log at each reload.
    writer.addFilter(lambda record: record.module != "graph_rules")
    # A custom node may have called `basicConfig`, and its handler would write each line again, unmasked.
    earlier = root.handlers
    root.handlers = [writer, *(handler for handler in earlier if type(handler) is not logging.StreamHandler)]
    logger.setLevel(logging.INFO)
    stdout, stderr = (
        io.TextIOWrapper(Printed(writer, name), "utf-8", "backslashreplace", write_through=True)  # type: ignore[type-var]
        for name in ("stdout", "stderr")
    )
    try:
        with contextlib.redirect_stdout(stdout), contextlib.redirect_stderr(stderr):
            yield log
    finally:
        for stream in (stdout, stderr):
            stream.write("\n")
        root.handlers = earlier
        writer.close()


def _log_ending(active: ActiveRun) -> None:
    began, run_id, flow = time.monotonic(), active.info.run_id, active.info.flow

    def ended(task: asyncio.Task[Result]) -> None:
        seconds = time.monotonic() - began
        told: dict[str, Any] = {"run_id": run_id, "flow": flow, "duration": round(seconds, 6), "is_masked": True}
        if task.cancelled() or task.exception():
            fault = "It was not let finish." if task.cancelled() else active.services.masker.mask(str(task.exception()))
            told |= {"status": "interrupted", "error": {"code": "interrupted", "message": fault, "node": None}}
        else:
            result = task.result()
            told |= {"status": result.status, "usage": result.usage} | ({"error": result.error} if result.error else {})
        why = f" {told['error']['code']}: {told['error']['message']}" if "error" in told else ""
        text = f'Run {run_id} of "{flow}": {told["status"]} after {seconds:.3f} s.{why}'
        logger.log(logging.ERROR if why else logging.INFO, text, extra=told)

    active.task.add_done_callback(ended)


def _readable(record: logging.LogRecord, told: dict[str, Any]) -> str:
    clock = time.strftime("%H:%M:%S", time.localtime(record.created))
    source = "" if record.name == "wirework" else f"{record.name}: "
    lines = [f"{clock} {record.levelname.lower():<7} {source}{told['message']}"]
    lines += [f"    | {line}" for line in told.get("traceback", "").splitlines()]
    return "\n".join(harmless(line.translate(_LINE_BREAKS)) for line in lines)
