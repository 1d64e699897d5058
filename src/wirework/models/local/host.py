"""The child process: loads one model, and runs jobs from standard input until that closes."""

import json
import os
import signal
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn

from wirework.models.local.files import Unusable, can_call_tools, model_folder


class Host:
    def __init__(self, source: str) -> None:
        self._source = source
        # Whatever a library prints goes to the log, not into our lines.
        self._answers = os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
        self._sending, self._loading = threading.Lock(), threading.Lock()
        self._wanted: set[int] = set()
        self._folder: Path | None = None
        self._runner: Any = None

    def serve(self) -> NoReturn:
        for line in sys.stdin.buffer:
            order = json.loads(line)
            if "job" in order:
                self._wanted.add(order["id"])
                threading.Thread(target=self._run, args=(order["id"], order["job"]), daemon=True).start()
            else:
                self._wanted.discard(order["id"])
        os._exit(0)

    def _send(self, **answer: Any) -> None:
        with self._sending:
            print(json.dumps(answer), file=self._answers, flush=True)

    def _progress(self, text: str, done: float | None = None, total: float | None = None) -> None:
        self._send(progress=[text, done, total])

    def _run(self, job_id: int, job: dict[str, Any]) -> None:
        try:
            with self._loading:
                self._folder = self._folder or model_folder(self._source, self._progress)
                if job["tools"] and not can_call_tools(self._folder):
                    return self._send(id=job_id, error=_NO_TOOLS)
                self._runner = self._runner or self._load(self._folder)
        except BaseException as error:  # A panic in Rust is no Exception.
            self._send(error=str(error) if isinstance(error, Unusable) else f"could not be loaded: {error}. {_LOAD}")
            os._exit(1)
        try:
            self._generate(job_id, job)
        except BaseException as error:
            self._send(id=job_id, error=f"failed: {str(error).strip().rstrip('.')}. {_GENERATE}")

    def _load(self, folder: Path) -> Any:
        self._progress(f"Loading {self._source}")
        os.environ["HF_HUB_OFFLINE"] = "1"
        import mistralrs

        return mistralrs.Runner(which=mistralrs.Which.Plain(model_id=str(folder)), token_source="none")  # type: ignore[arg-type]

    def _generate(self, job_id: int, job: dict[str, Any]) -> None:
        # Dropping the stream is what stops the engine.
        for chunk in self._runner.send_chat_completion_request(_request(job)) if job_id in self._wanted else ():
            if job_id not in self._wanted:
                return
            choice = chunk.choices[0]
            if choice.delta.reasoning_content:
                self._send(id=job_id, reasoning=choice.delta.reasoning_content)
            if choice.delta.content:
                self._send(id=job_id, text=choice.delta.content)
            for call in choice.delta.tool_calls or ():
                self._send(id=job_id, call=[call.function.name, call.function.arguments])
            if choice.finish_reason in ("stop", "length", "tool_calls"):
                tokens = [chunk.usage.prompt_tokens, chunk.usage.completion_tokens] if chunk.usage else [0, 0]
                self._send(id=job_id, end=choice.finish_reason, tokens=tokens)
                return
        raise RuntimeError("it stopped before its reply was complete")


_NO_TOOLS = (
    "cannot call tools: its chat template has no place for them. "
    "Choose a model that can, such as local:Qwen/Qwen3-1.7B or a hosted one, or take the tools off the agent."
)
_LOAD = "It must be a text model that mistralrs supports, and fit in memory."
_GENERATE = "Shorten the input or simplify the output schema, or choose another model."


def _request(job: dict[str, Any]) -> Any:
    import mistralrs

    options: dict[str, Any] = {}
    if job["schema"] is not None:
        # With free white space, a small model can spend all its tokens on line breaks.
        guidance = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}
        options |= {"grammar_type": "json_schema", "grammar": json.dumps({**job["schema"], "x-guidance": guidance})}
    if job["tools"]:
        options["tool_schemas"] = [json.dumps({"type": "function", "function": tool}) for tool in job["tools"]]
        options["tool_choice"] = mistralrs.ToolChoice.Auto
    return mistralrs.ChatCompletionRequest(
        model="default",
        messages=job["messages"],
        temperature=job["temperature"],
        max_tokens=job["max_tokens"],
        stream=True,
        **options,
    )


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C cancels a turn; the model stays for the next.
    Host(sys.argv[1]).serve()
