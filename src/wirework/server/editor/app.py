"""The editor's routes, beside the run API."""

from pathlib import Path

from fastapi import APIRouter, FastAPI
from starlette.staticfiles import StaticFiles

from wirework.runtime.service import Service
from wirework.server import shapes
from wirework.server.app import base_app
from wirework.server.editor.flows import flow_routes

BUNDLE = Path(__file__).with_name("bundle")

ROUTES = [
    flow_routes,
]


def editor_app(service: Service, key: str) -> FastAPI:
    app = base_app(service, key, lambda path: path == "/" or path.startswith("/assets/"))
    router = APIRouter(prefix="/api/editor", tags=["editor"], responses=shapes.REFUSED)
    for routes in ROUTES:
        router.include_router(routes(service))
    app.include_router(router)
    app.mount("/", StaticFiles(directory=BUNDLE, html=True, check_dir=False))
    return app
