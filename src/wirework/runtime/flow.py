"""A compiled flow, ready for any number of turns."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from wirework.compiler.plan import Plan
from wirework.core.problems import Problem
from wirework.engine.storage import Request, RunInfo
from wirework.runtime import background
from wirework.runtime.active_run import ActiveRun
from wirework.runtime.request import make_request
from wirework.runtime.result import Result
from wirework.runtime.services import ProjectServices
from wirework.runtime.stream import EventStream

if TYPE_CHECKING:
    from wirework.runtime.project import Project

History = Iterable[Mapping[str, Any]]


class Flow:
    """Each way to run a turn takes the same arguments.

    `data` is JSON sent along with the message. `session` and `user` say whose memory to use. `model` is the default
    for nodes that name none. `history` is the earlier messages, which replace the memory for this turn.
    A failed turn is a result; only a call that is wrong in itself raises, with a `ValueError`.
    """

    def __init__(self, name: str, plan: Plan, project: "Project", warnings: list[Problem]) -> None:
        self.name = name
        self.title = plan.document.name or name
        self.warnings = warnings
        self._plan = plan
        self._project = project

    def run(
        self,
        message: str = "",
        *,
        data: Any = None,
        session: str | None = None,
        user: str | None = None,
        model: str | None = None,
        history: History | None = None,
    ) -> Result:
        return background.wait_for(
            self.arun(message, data=data, session=session, user=user, model=model, history=history)
        )

    async def arun(
        self,
        message: str = "",
        *,
        data: Any = None,
        session: str | None = None,
        user: str | None = None,
        model: str | None = None,
        history: History | None = None,
    ) -> Result:
        active = await self._start(self._request(message, data, session, user, model, history))
        return await active.result()

    def stream(
        self,
        message: str = "",
        *,
        data: Any = None,
        session: str | None = None,
        user: str | None = None,
        model: str | None = None,
        history: History | None = None,
    ) -> EventStream:
        request = self._request(message, data, session, user, model, history)
        return EventStream(lambda: self._start(request))

    def _request(
        self, message: str, data: Any, session: str | None, user: str | None, model: str | None, history: History | None
    ) -> Request:
        project = self._project
        project.variables.refresh()
        model = model or project.variables.get("WIREWORK_MODEL") or project.settings.model
        return make_request(project.settings, message, data, session, user, model, history)

    async def _start(self, request: Request) -> ActiveRun:
        project = self._project
        info = RunInfo(os.urandom(8).hex(), self.name, time.time(), request)
        services = ProjectServices(project.root, project.settings, project.variables, project.store, info)
        return ActiveRun(self._plan, info, await project.store.begin(info), services)

    def __repr__(self) -> str:
        return f"Flow({self.name!r})"
