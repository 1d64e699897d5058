"""The project's flows, and the examples to start from."""

import asyncio

from fastapi import APIRouter

from wirework.editing.overview import Overview, overview_of
from wirework.runtime.service import Service


def project_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/project")
    async def read_project() -> Overview:
        await service.reload(())
        return await asyncio.to_thread(overview_of, service.project, service.library.flows)

    return router
