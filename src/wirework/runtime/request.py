"""Checks what a caller asks for, before a run is made of it."""

from collections.abc import Iterable, Mapping
from typing import Any

from wirework.core import limits
from wirework.core.errors import NodeError
from wirework.core.messages import StandardMessage
from wirework.core.values import text_of, utf8_size_exceeds
from wirework.engine.storage import Request
from wirework.models.catalog import reference_fault
from wirework.sdk.services import Settings

LONGEST_NAME = 256

_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}


class RequestError(ValueError):
    """The call itself is wrong, so no run was made."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message


def make_request(
    settings: Settings,
    message: Any,
    data: Any,
    session: str | None,
    user: str | None,
    model: str | None,
    history: Iterable[Mapping[str, Any]] | None,
) -> Request:
    if message is not None and not isinstance(message, str):
        raise RequestError("bad-request", f"The message must be text, not {type(message).__name__}. Send JSON as data.")
    if model is not None and (fault := reference_fault(model, settings.providers)):
        raise RequestError("bad-request", fault)
    sent = None if data is None else _json("data", data)
    earlier = None if history is None else [_earlier_message(entry) for entry in history]
    whole = "".join([message or "", sent.content if sent else "", *(entry["content"] for entry in earlier or ())])
    if utf8_size_exceeds(whole, limits.REQUEST_BYTES):
        raise RequestError("limit-exceeded", f"The request is larger than {limits.REQUEST_BYTES // limits.MB} MB.")
    _check_unicode("request", whole)
    text = message or (sent.content if sent else "")
    return Request(text, sent.value if sent else {}, _name("session", session), _name("user", user), model, earlier)


def _json(what: str, value: Any) -> StandardMessage:
    try:
        return StandardMessage.of(value)
    except NodeError as error:
        code = error.code if error.code == "limit-exceeded" else "bad-request"
        raise RequestError(code, f"In the {what}: {error.message}") from None


def _earlier_message(entry: Any) -> dict[str, str]:
    if not isinstance(entry, Mapping) or str(entry.get("role")) not in _ROLES or "content" not in entry:
        rule = 'Each earlier message is {"role": …, "content": …}, with the role user, assistant or system.'
        raise RequestError("bad-request", rule)
    return {"role": _ROLES[entry["role"]], "content": text_of(_json("earlier messages", entry["content"]).value)}


def _name(what: str, name: Any) -> str | None:
    if name is None or name == "":
        return None
    if not isinstance(name, str) or len(name) > LONGEST_NAME or "\0" in name:
        raise RequestError("bad-request", f"The {what} must be text of at most {LONGEST_NAME} characters.")
    _check_unicode(what, name)
    return name


def _check_unicode(what: str, text: str) -> None:
    try:
        text.isascii() or text.encode()
    except UnicodeEncodeError:
        raise RequestError("bad-request", f"The {what} holds half of a surrogate pair. Send valid Unicode.") from None
