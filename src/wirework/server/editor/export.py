"""An agent as plain ADK code."""

import asyncio

from fastapi import APIRouter

from wirework.export import Exported, export_agent
from wirework.runtime.service import Service


def export_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/flows/{flow}/export")
    async def export_flow_agent(flow: str, agent: str) -> Exported:
        """From the file as it is now."""
        service.project.variables.refresh()
        return await asyncio.to_thread(export_agent, service.project, await service.saved_flow(flow), agent)

    return router
