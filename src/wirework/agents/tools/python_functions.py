"""A live Python function, such as a custom node puts on a `callable` wire, as a tool in this process."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from wirework.agents.tools.base import Tool
from wirework.core.errors import NodeError, OutcomeUnknown
from wirework.core.messages import StandardMessage
from wirework.sdk.failures import failure_of
from wirework.sdk.role_contexts import ClusterContext
from wirework.sdk.threads import in_daemon_thread

if TYPE_CHECKING:
    from wirework.workers.functions import TypedFunction


@dataclass(frozen=True, slots=True)
class LiveFunction:
    function: Callable[..., Any]
    timeout: float | None = 60

    async def list_tools(self, context: ClusterContext) -> Sequence[Tool]:
        from wirework.workers.functions import TypedFunction

        named = self.function.func if isinstance(self.function, functools.partial) else self.function
        name = getattr(named, "__name__", "")
        typed = TypedFunction(name if name.isidentifier() else context.node_id, self.function)
        return [Tool(**typed.describe(), call=functools.partial(self._call, typed))]

    async def _call(self, typed: "TypedFunction", arguments: dict[str, Any], context: ClusterContext) -> Any:
        from wirework.workers.functions import as_json, settled

        try:
            call = typed.bind(arguments)
            is_async = inspect.iscoroutinefunction(self.function)
            result = await settled(call() if is_async else await in_daemon_thread(call))
            if inspect.isgenerator(result):
                result = await in_daemon_thread(functools.partial(list, result))
            return StandardMessage.of(as_json(result)).value
        except OutcomeUnknown:
            raise
        except (Exception, SystemExit) as error:
            failure = failure_of(error, context.node_id, context.services.root)
            raise NodeError(failure.code, failure.message) from None
