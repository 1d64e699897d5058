"""The Code node."""

from collections.abc import Iterator
from typing import Any

from wirework.nodes.code_field import code_field
from wirework.sdk.context import Context
from wirework.sdk.ports import PortDefinition, UISchema
from wirework.sdk.unit import FieldProblem, FlowUnit, KnownFields
from wirework.workers.source import check_main


class Code(FlowUnit):
    """Run Python that defines `main(input)`, sync or async, and returns any JSON value.

    It runs in a process of its own, in the project's folder, and may import the project's modules. What it prints or
    logs becomes the node's log. It has the project's rights and its `.env`: this is no sandbox.

    Example: `code: "def main(input): return len(input.split())"`
    """

    UNIT_ID = "code"
    UI_LABEL = "Code"
    CATEGORY = "Data"
    KEYWORDS = ("python", "script", "function")
    TIMEOUT = 60

    @classmethod
    def setup_interface(cls) -> UISchema:
        code = code_field("Python that defines main(input).")
        return UISchema(outputs=[PortDefinition("output", "Output", cls.UNIT_ID, "any")], fields=[code])

    def check(self, config: KnownFields) -> Iterator[FieldProblem]:
        if isinstance(source := config.get("code"), str) and (problem := check_main("code", source)):
            yield problem

    async def run_process(self, inputs: dict[str, Any], config: dict[str, Any], context: Context) -> dict[str, Any]:
        from wirework.workers.pool import call_worker

        return {"output": await call_worker(context, "run_main", source=config["code"], value=inputs.get("input"))}
