"""Binds a cluster's values for one call, and asks its members for their objects."""

from collections.abc import Mapping
from typing import Any

from wirework.compiler.plan import NodePlan
from wirework.core.errors import NodeError
from wirework.core.values import copy_of
from wirework.engine.binding import bind
from wirework.engine.context import NodeContext
from wirework.engine.frame import Frame
from wirework.engine.inputs import Delivery
from wirework.engine.records import NodeRecord
from wirework.sdk.failures import failure_of


class Cluster:
    def __init__(
        self, root: NodeContext, path: str, record: NodeRecord, frame: Frame, general: Delivery | None
    ) -> None:
        self._root = root
        self._path = path
        self._record = record
        self._frame = frame
        self._general = general
        self._provided: dict[str, Mapping[str, Any]] = {}

    async def objects_on(self, node: NodePlan) -> dict[str, Any]:
        """What hangs on a node, by port."""
        inputs = {}
        for attachment in node.attachments:
            objects = [await self._object(member, port) for member, port in attachment.members]
            inputs[attachment.port.id] = objects if attachment.port.multiple else objects[0]
        return inputs

    async def _object(self, member: NodePlan, port: str) -> Any:
        if member.id not in self._provided:
            self._provided[member.id] = await self._provide(member) or {}
        if port not in self._provided[member.id]:
            raise NodeError("node-failed", f'"{member.id}" gave nothing on its output "{port}".')
        return self._provided[member.id][port]

    async def _provide(self, member: NodePlan) -> Mapping[str, Any] | None:
        below = await self.objects_on(member)
        context = self._root.for_member(member, f"{self._path}/{member.id}", self._record)
        try:
            inputs, config, _ = bind(member, self._frame, {}, self._general)
            if not member.is_builtin:
                inputs, config = copy_of(inputs), copy_of(config)
            return await member.unit().provide(inputs | below, config, context)
        except Exception as error:
            failure = failure_of(error, self._path, self._frame.run.services.root)
            raise NodeError(failure.code, f'In "{member.id}": {failure.message}') from None
