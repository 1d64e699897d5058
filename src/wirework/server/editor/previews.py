"""Completing and previewing expressions."""

import asyncio

from fastapi import APIRouter

from wirework.editing.previews import Preview, PreviewRequest, Vocabulary, preview_of, vocabulary_of
from wirework.engine.storage import StoredRun
from wirework.runtime.service import Service


def preview_routes(service: Service) -> APIRouter:
    router = APIRouter()
    latest: StoredRun | None = None

    async def whole_run(run_id: str) -> StoredRun:
        """Each keystroke asks for the same run, whose journal may be long."""
        nonlocal latest
        finished = (await service.store.read(run_id, entries=False)).finished
        if latest is None or finished is None or (latest.run_id, latest.finished) != (run_id, finished):
            latest = await service.store.read(run_id)
        return latest

    @router.get("/vocabulary")
    def read_vocabulary() -> Vocabulary:
        return vocabulary_of(service.project)

    @router.post("/preview")
    async def preview(body: PreviewRequest) -> Preview:
        """An expression that fails is an answer too."""
        run = None if body.run_id is None else await whole_run(body.run_id)
        service.project.variables.refresh()
        return await asyncio.to_thread(preview_of, service.project, body, run)

    return router
