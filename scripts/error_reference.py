"""Prints docs/errors.md from the table of codes."""

from node_reference import row
from wirework.core.codes import CODES, Code, Kind
from wirework.server.errors import STATUSES

INTRODUCTION = """# Errors

<!-- Written by `make reference`. Change src/wirework/core/codes.py, not this page. -->

Every problem and error has a `code` and a `message`. Match on the code, which is kept. The message names the place and
the remedy, and its words may change."""

SECTIONS: dict[Kind, str] = {
    "problem": """## Problems

[`wirework check`](cli.md#check) finds these before anything runs, as does each command that loads a flow or a test. The
command exits with 2, and Python raises `FlowError`.""",
    "warning": """## Warnings

The flow runs, but probably not as it was meant to. The problems of a node that never runs are warnings too.""",
    "run": """## Run errors

A node fails with `{code, message, node}`. That goes down its `error` output if it is wired. If not, it is the `error`
of a failed run, which can be [resumed](runs.md#retry). Your own Python can add codes, with `wirework.NodeError`.""",
    "request": """## Refused requests

The [server](server.md) answers `{"error": {"code": "…", "message": "…"}}` with this status. The command line and
Python use the same codes. The [chat route](clients.md#a-flow-as-a-model) answers a wrong request with 400, and a failed
run with 424 and the run's error.""",
    "other": "## Other codes",
}


def code_row(entry: Code) -> str:
    status = [str(STATUSES[entry.code])] if entry.kind == "request" else []
    return row(f"`{entry.code}`", *status, entry.meaning, entry.remedy)


def table(kind: Kind) -> str:
    head = ["Code", *(["Status"] if kind == "request" else []), "Meaning", "Remedy"]
    return "\n".join([row(*head), "|---" * len(head) + "|", *(code_row(each) for each in CODES if each.kind == kind)])


def page() -> str:
    return "\n\n".join([INTRODUCTION, *(f"{opening}\n\n{table(kind)}" for kind, opening in SECTIONS.items())])


if __name__ == "__main__":
    print(page())
