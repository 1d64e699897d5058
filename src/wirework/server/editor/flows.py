"""Reading and saving a flow."""

import hashlib

from fastapi import APIRouter

from wirework.editing.analysis import Analysis, Drawing, drawing_of
from wirework.editing.catalogue import Catalogue, catalogue_of
from wirework.editing.graph import Graph, Shape
from wirework.runtime.service import Service


class FlowState(Drawing):
    name: str
    file: str
    revision: str


class SaveRequest(Shape):
    graph: Graph
    base_revision: str


class Saved(Shape):
    revision: str
    analysis: Analysis


class RenameNodeRequest(Shape):
    graph: Graph
    id: str
    new_id: str


def flow_routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("/catalogue")
    def read_catalogue() -> Catalogue:
        return catalogue_of(service.project.registry)

    @router.get("/flows/{flow}")
    def read_flow(flow: str) -> FlowState:
        path, project = service.library.flows[flow].path, service.project
        file = path.relative_to(project.root).as_posix()
        drawing = drawing_of(project, file, *project.read(path))
        return FlowState(name=flow, file=file, revision=hashlib.sha256(path.read_bytes()).hexdigest(), **dict(drawing))

    @router.put("/flows/{flow}")
    def save_flow(flow: str, body: SaveRequest) -> Saved:
        raise NotImplementedError

    @router.post("/rename-node")
    def rename_node(body: RenameNodeRequest) -> Graph:
        raise NotImplementedError

    return router
