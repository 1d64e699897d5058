"""Webhooks. These routes are outside the operator's key, so a caller learns no more than a run's id."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from wirework.runtime.loading import LoadedFlow
from wirework.runtime.request import LONGEST_NAME, RequestError
from wirework.runtime.service import Service
from wirework.runtime.triggers import webhook_secrets
from wirework.server import shapes
from wirework.server.guards import bears
from wirework.server.responses import JsonResponse
from wirework.server.routes.hook_bodies import data_of
from wirework.server.routes.idempotency import fingerprint

_DELIVERY_HEADERS = (
    "idempotency-key",
    "webhook-id",
    "svix-id",
    "x-github-delivery",
    "x-shopify-webhook-id",
    "i-twilio-idempotency-token",
    "x-delivery-id",
)
_BODY = {
    "content": {
        "application/json": {"schema": {}},
        "application/x-www-form-urlencoded": {"schema": {"type": "object"}},
        "text/plain": {"schema": {"type": "string"}},
    }
}


class Receipt(BaseModel):
    run_id: str


def hook_routes(service: Service) -> APIRouter:
    router = APIRouter(tags=["hooks"], responses=shapes.REFUSED)

    @router.post("/hooks/{flow}", status_code=202, response_model=Receipt, openapi_extra={"requestBody": _BODY})
    async def deliver_webhook(flow: str, request: Request) -> Response:
        """Run one turn with the body as its data. The bearer token is the secret of the flow's webhook trigger."""
        loaded = _admitted(service, flow, request)
        turn = service.runs.request(None, data=await data_of(request))
        handle = await service.dispatcher.submit(loaded, turn, *_identity(request, turn.data))
        await handle.accepted()
        return JsonResponse({"run_id": handle.run_id}, 202)

    return router


def _admitted(service: Service, name: str, request: Request) -> LoadedFlow:
    """One answer for every refusal, so that nobody can list the flows by asking."""
    variables = service.project.variables
    variables.refresh()
    shelved = service.library.flows.get(name)
    flow = None if shelved is None else shelved.flow
    if flow is None or not any(bears(request.scope, secret) for secret in webhook_secrets(flow, variables)):
        message = "There is no such webhook, or the secret is wrong. Send the header Authorization: Bearer SECRET."
        raise RequestError("unauthorized", message)
    return flow


def _identity(request: Request, data: Any) -> tuple[str | None, str | None]:
    """The key and the fingerprint. The prefix keeps a caller away from the keys of the run API and of schedules."""
    for name in _DELIVERY_HEADERS:
        if given := request.headers.get(name):
            if len(given) > LONGEST_NAME:
                raise RequestError("bad-request", f"The header {name} is longer than {LONGEST_NAME} characters.")
            # A sender's own id names the delivery even if a retry's body differs, as by a count of attempts.
            return f"hook:{fingerprint([name, given])}", fingerprint(data) if name == "idempotency-key" else None
    return None, None
