"""What went wrong with a call to a provider: whether to try again, and what to tell the user."""

import json
import random
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from wirework.models.endpoints import Endpoint

FIRST_WAIT = 0.5
LONGEST_WAIT = 60.0
_RETRIES = 3
_RATE_LIMIT_RETRIES = 5
_SPENT = re.compile(r"insufficient_quota|billing_hard_limit|credit balance|spend_limit|PerDay|limit: 0\b")
_RETRY_DELAY = re.compile(r'"retryDelay": "([\d.]+)s"')
_STATUS_OF_TYPE = {"overloaded_error": 529, "rate_limit_error": 429, "api_error": 500, "server_error": 500}


class Failure(Exception):
    """One attempt's failure. `what` goes on from "The model X ..."."""

    def __init__(self, what: str, remedy: str = "", *, transient: bool = False) -> None:
        super().__init__(what)
        self.what = what
        self.remedy = remedy
        self.transient = transient

    def wait(self, retries: int) -> float | None:
        """Seconds until the next try, after so many retries; None to give up."""
        return _backoff(retries) if self.transient and retries < _RETRIES else None

    def advice(self, endpoint: Endpoint, name: str) -> str:
        return self.remedy


class Rejected(Failure):
    """The provider answered with an error, as a status or as an event in the stream."""

    def __init__(self, status: int | None, body: Any, headers: Mapping[str, str] | None = None) -> None:
        self.status = status or _status_in(body)
        self.body = body if isinstance(body, str) else json.dumps(body, default=str)
        self.spent = self.status == 402 or bool(_SPENT.search(self.body))
        self.retry_after = _retry_after(headers or {}, self.body)
        transient = self.status in (408, 409, 429) or (self.status >= 500 and self.status != 501)
        super().__init__(
            f"answered with {f'status {status}' if status else 'an error'}: {_words(body)}",
            transient=transient and not self.spent and (headers or {}).get("x-should-retry") != "false",
        )

    def wait(self, retries: int) -> float | None:
        if not self.transient or retries >= (_RATE_LIMIT_RETRIES if self.status == 429 else _RETRIES):
            return None
        if self.retry_after is None:
            return _backoff(retries)
        return self.retry_after if self.retry_after <= LONGEST_WAIT else None

    def advice(self, endpoint: Endpoint, name: str) -> str:
        if self.spent:
            return "The account's quota or credit is used up: check its plan and billing, or choose another model."
        if self.status in (401, 403) or "API_KEY_INVALID" in self.body:
            if endpoint.key_variable:
                return f"Check {endpoint.key_variable}, in the environment or .env, and that it may use this model."
            return f"Name the key's variable as api_key_env under [providers.{endpoint.provider}] in wirework.toml."
        if self.status == 404 and endpoint.provider == "ollama":
            return f"Fetch the model with `ollama pull {name}`."
        if self.status in (404, 405) or 300 <= self.status < 400:
            return f"Check the model's name, and the address {endpoint.address} ({endpoint.url_setting})."
        if self.transient:
            when = f"in {self.retry_after:.0f} s" if self.retry_after and self.retry_after >= 1 else "later"
            return f"Try again {when}{', or make fewer calls at once' if self.status == 429 else ''}."
        return "Check the node's settings and input against what this model accepts."


class Unreachable(Failure):
    def __init__(self, error: BaseException) -> None:
        cause = error.__cause__ or error
        super().__init__(f"could not be reached: {str(cause) or type(cause).__name__}", transient=True)

    def advice(self, endpoint: Endpoint, name: str) -> str:
        check = "Start Ollama with `ollama serve`, or check" if endpoint.provider == "ollama" else "Check"
        return f"{check} that {endpoint.address} is the right address ({endpoint.url_setting}) and can be reached."


class Unreadable(Failure):
    def __init__(self, detail: str) -> None:
        super().__init__(f"sent an answer that is not in the provider's format: {_words(detail)}")

    def advice(self, endpoint: Endpoint, name: str) -> str:
        return f"Check that {endpoint.address} is the address of the API ({endpoint.url_setting})."


def cut_short() -> Failure:
    return Failure("stopped before its reply was complete", "Try again, or give the node `retries`.", transient=True)


def refused(why: str) -> Failure:
    return Failure(f"refused to answer: {_words(why)}", "Reword the prompt or the input, or choose another model.")


def _backoff(retries: int) -> float:
    return FIRST_WAIT * 2.0**retries * random.uniform(0.75, 1.25)


def _words(body: Any) -> str:
    """The provider's own sentence, out of whichever envelope it came in."""
    while isinstance(body, dict | list) and body:
        inner = body[0] if isinstance(body, list) else body.get("error") or body.get("message") or body.get("detail")
        if not inner:
            break
        beside = body.get("message") if isinstance(body, dict) and isinstance(inner, str) else None
        body = beside or inner
    text = " ".join((body if isinstance(body, str) else json.dumps(body, default=str) if body else "").split())
    return (text if len(text) <= 1000 else text[:1000].rpartition(" ")[0] + " …") or "(no message)"


def _status_in(body: Any) -> int:
    error = body.get("error", body) if isinstance(body, dict) else None
    if not isinstance(error, dict):
        return 0
    code = error.get("code")
    return code if isinstance(code, int) and code < 600 else _STATUS_OF_TYPE.get(str(error.get("type")), 0)


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return max(0.0, float(milliseconds) / 1000)
        if value := headers.get("retry-after"):
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time() if ":" in value else float(value))
        return float(found[1]) if (found := _RETRY_DELAY.search(body)) else None
    except ValueError:
        return None
