"""The context that a running node gets."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeVar

from wirework.compiler.plan import NodePlan, Scope
from wirework.core.errors import NodeError
from wirework.core.messages import StandardMessage
from wirework.core.paths import project_path
from wirework.core.values import copy_of
from wirework.engine.failures import describe_ending
from wirework.engine.frame import Frame
from wirework.engine.inputs import deliveries, joined
from wirework.engine.records import NodeRecord, Spend
from wirework.engine.reply import reply_of
from wirework.engine.speakers import SubflowSpeaker
from wirework.engine.steps import Steps, pending_for, plain
from wirework.sdk.context import Turn
from wirework.sdk.services import Services
from wirework.sdk.signals import Answer, PendingKind

T = TypeVar("T")

MOST_LOG_LINES = 10_000
LONGEST_LOG_LINE = 100_000


class RunScope(Protocol):
    async def __call__(self, scope: Scope, frame: Frame, /) -> None: ...


class NodeContext:
    """Meets `Context`, `LoopContext` and `ClusterContext`, which say what each method is for."""

    __slots__ = (
        "_frame",
        "_incoming",
        "_key",
        "_node",
        "_path",
        "_record",
        "_root",
        "_run_scope",
        "_steps",
        "deadline",
    )

    def __init__(
        self,
        node: NodePlan,
        frame: Frame,
        path: str,
        record: NodeRecord,
        incoming: StandardMessage | None,
        run_scope: RunScope,
    ) -> None:
        self._node = node
        self._frame = frame
        self._path = self._key = path
        self._record = record
        self._incoming = incoming
        self._run_scope = run_scope
        self._root: NodeContext | None = None
        self._steps: Steps | None = None
        self.deadline = frame.deadline

    @property
    def steps(self) -> Steps:
        if self._steps is None:
            self._steps = Steps(self._frame.run, self.deadline)
        return self._steps

    @property
    def cancellation_is_due(self) -> bool:
        return self._steps is not None and self._steps.cancellation_is_due

    @property
    def node_id(self) -> str:
        return self._node.id

    @property
    def turn(self) -> Turn:
        turn = self._frame.turn
        return turn if self._node.is_builtin else replace(turn, data=copy_of(turn.data))

    @property
    def message(self) -> StandardMessage | None:
        return None if self._incoming is None else self._lend(self._incoming)

    @property
    def messages(self) -> Mapping[str, list[StandardMessage]]:
        arrived = ((wired.port.id, deliveries(wired, self._frame)) for wired in self._node.inputs)
        return {port: [self._lend(message) for message, _ in found] for port, found in arrived if found}

    @property
    def services(self) -> Services:
        return self._frame.run.services

    def _lend(self, message: StandardMessage) -> StandardMessage:
        return message if self._node.is_builtin else StandardMessage(**copy_of(message.to_dict()))

    def resolve_path(self, written: str) -> Path:
        return project_path(self.services.root, written)

    def log(self, text: str) -> None:
        logs, text = self._record.logs, str(text)
        if len(logs) > MOST_LOG_LINES:
            return
        if len(logs) == MOST_LOG_LINES:
            text = f"The node has logged {MOST_LOG_LINES:,} lines. No more are kept."
        elif len(text) > LONGEST_LOG_LINE:
            # Masked first, or the cut could leave the start of a secret.
            text = self._frame.run.services.masker.mask(text)[:LONGEST_LOG_LINE] + "…"
        logs.append(text)
        self._frame.run.emit("log", self._path, {"text": text})

    def progress(self, text: str, done: float | None = None, total: float | None = None) -> None:
        self._frame.run.announce("progress", self._path, {"text": text, "done": done, "total": total})

    def stream(self, text: str) -> None:
        if not isinstance(text, str):
            raise TypeError(f"stream() takes text, not a {type(text).__name__}")
        speaker = self._frame.speaker
        if speaker is not None and self._root is None:
            speaker.token(self._node.id, text)
        else:
            self._frame.run.tokens.send(self._path, text, reply=False)

    def reset_stream(self) -> None:
        if self._frame.speaker is not None and self._root is None:
            self._frame.speaker.reset(self._node.id)
        self._frame.run.tokens.withdraw(self._path)

    def add_usage(self, prompt_tokens: int, completion_tokens: int, cost: float | None) -> None:
        self._frame.run.write("usage", self._path, Spend(prompt_tokens, completion_tokens, cost).to_dict())

    async def step(self, name: str, work: Callable[[], Awaitable[T]], *, commit: bool = True) -> T:
        return await self.steps.step(f"{self._key}#{name}", work, commit)

    def forget(self, *names: str) -> None:
        for name in names:
            self._frame.run.write("forgotten", f"{self._key}#{name}")

    async def side_effect(
        self, name: str, work: Callable[[], Awaitable[T]], *, description: str, value: Any = None
    ) -> T:
        return await self.steps.side_effect(f"{self._key}#{name}", work, self._path, description, value)

    async def pause(self, name: str, question: str, value: Any = None, kind: PendingKind = "approval") -> Answer:
        answer = self.steps.answer_to(pending_for(f"{self._key}#{name}", kind, self._path, str(question), value))
        return replace(answer, value=copy_of(answer.value))

    def is_wired(self, output: str) -> bool:
        return output in self._node.wired_outputs

    async def run_pass(
        self, item: StandardMessage, index: int, *, may_fail: bool = False
    ) -> dict[str, StandardMessage]:
        node, outer = self._node, self._frame
        assert node.body is not None
        prefix = f"{self._path}[{index}]/"
        frame = Frame(outer.run, outer.turn, prefix, True, self.deadline, parent=outer, item=item, index=index)
        frame.outputs[node.id] = {"item": item}
        frame.failure_is_fatal = not may_fail and self._failure_is_fatal()
        await self._run_scope(node.body, frame)
        arrived = ((wired, deliveries(wired, frame)) for wired in node.returns)
        return {wired.port.id: joined(wired, found)[0] for wired, found in arrived if found}

    def _failure_is_fatal(self) -> bool:
        node = self._node
        # A timeout can turn into a pause, which would overtake the failure.
        may_recover = node.retries or node.timeout is not None or "error" in node.wired_outputs or not node.is_builtin
        return self._frame.failure_is_fatal and not may_recover

    def recorded(self, name: str) -> Any:
        return self._frame.run.ledger.results.get(f"{self._key}#{name}")

    def record(self, name: str, value: Any) -> None:
        self._frame.run.write("result", f"{self._key}#{name}", value)

    def abandon(self, tasks: Iterable[asyncio.Task[None]]) -> None:
        self._frame.run.abandon(tasks, f"{self._path}[")

    @property
    def has_memory(self) -> bool:
        return self._frame.turn.session is not None and not self.is_nested

    @property
    def timeout(self) -> float | None:
        return self._node.timeout

    @property
    def retries(self) -> int:
        return self._node.retries

    @property
    def is_nested(self) -> bool:
        return self._frame.is_nested or self._root is not None

    def attached(self, port: str) -> list[str]:
        return [member.id for held in self._node.attachments if held.port.id == port for member, _ in held.members]

    def for_member(self, member: NodePlan, key: str, record: NodeRecord) -> "NodeContext":
        root = self._root or self
        # A member that is also a flow node has a result of its own, which this work must not replace.
        path = f"{root._path}/{member.id}" if member.is_flow_node else self._frame.prefix + member.id
        context = NodeContext(member, self._frame, path, record, self._incoming, self._run_scope)
        context._key, context._root, context._steps, context.deadline = key, root, self.steps, self.deadline
        return context

    @contextmanager
    def member(self, node_id: str, name: str) -> Iterator["NodeContext"]:
        context = self.for_member((self._root or self)._find_member(node_id), f"{self._key}/{name}", self._record)
        run, path = self._frame.run, context._path
        record, at_work = run.members_at_work.get(path) or (self._begin_member(path), 0)
        run.members_at_work[path] = record, at_work + 1
        context._record = record
        try:
            yield context
        except BaseException as ending:
            record.status, failure = describe_ending(ending, path, self.services.root)
            record.error = None if failure is None else failure.to_dict()
            raise
        finally:
            still_at_work = run.members_at_work.pop(path)[1] - 1
            if still_at_work:
                run.members_at_work[path] = record, still_at_work
            else:
                run.tokens.close(path)
                record.status = "completed" if record.status == "running" else record.status
                run.finish_node(path, record, time.time())

    def _begin_member(self, path: str) -> NodeRecord:
        run = self._frame.run
        earlier = run.ledger.nodes.get(path)
        run.emit("node_started", path)
        if earlier is None:
            return NodeRecord("running", time.time() - run.started, None, {}, {}, [])
        return NodeRecord("running", earlier.started, None, {}, {}, list(earlier.logs))

    def _find_member(self, node_id: str) -> NodePlan:
        seen = {self._node.id: self._node}
        queue = [self._node]
        for node in queue:
            for member in (member for held in node.attachments for member, _ in held.members):
                if member.id not in seen:
                    seen[member.id] = member
                    queue.append(member)
        return seen[node_id]

    def emit_tool_call(self, call_id: str, name: str, arguments: Any) -> None:
        self._frame.run.emit("tool_call", self._path, {"id": call_id, "name": name, "arguments": plain(arguments)})

    def emit_tool_result(self, call_id: str, name: str, result: Any, is_error: bool) -> None:
        data = {"id": call_id, "name": name, "result": plain(result), "is_error": is_error}
        self._frame.run.emit("tool_result", self._path, data)

    async def recall(self, turns: int, *, shelf: str = "") -> list[Any]:
        owner = self._memory_owner(shelf)
        return await self.step(f"memory:{shelf}", lambda: self.services.recall(owner, turns), commit=False)

    def remember(self, entry: Any, *, shelf: str = "") -> None:
        self._frame.run.write("memory", self._memory_owner(shelf), plain(entry))

    def _memory_owner(self, shelf: str) -> str:
        return f"{self._path}#{shelf}" if shelf else self._path

    async def conversation(self, turns: int) -> list[dict[str, Any]]:
        return await self.step("conversation", lambda: self.services.conversation(turns), commit=False)

    async def run_flow(self, message: str, data: Any = None) -> StandardMessage:
        plan, outer = self._node.child, self._frame
        if plan is None:
            raise NodeError("missing-field", 'The node names no flow. Set its field "flow".')
        turn = replace(outer.turn, message=message, data={} if data is None else data)
        frame = Frame(outer.run, turn, f"{self._key}/", self.is_nested, self.deadline)
        frame.failure_is_fatal = self._root is None and self._failure_is_fatal()
        frame.speaker = SubflowSpeaker(plan, frame, self.stream, self.reset_stream)
        await self._run_scope(plan.scope, frame)
        reply = reply_of(plan, frame)
        if reply is None:
            self.log("The flow gave no reply.")
        return StandardMessage.of(None) if reply is None else reply.message
