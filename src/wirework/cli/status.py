"""How a command ends."""

DONE = 0
FAILED = 1
INVALID = 2
PAUSED = 3


def of_run(run_status: str) -> int:
    return {"completed": DONE, "paused": PAUSED}.get(run_status, FAILED)


class CallError(Exception):
    """A mistake in how the command was called. The message names the cause and the remedy."""

    def __init__(self, message: str, code: str = "bad-request") -> None:
        super().__init__(message)
        self.code = code
        self.message = message
