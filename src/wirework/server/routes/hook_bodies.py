"""The body of a delivery, as a turn's data."""

import codecs
import contextlib
import email.message
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from wirework.core import limits
from wirework.core.errors import NodeError
from wirework.core.values import parse_json
from wirework.runtime.request import RequestError

MOST_FIELDS = 1000
_FORM = "application/x-www-form-urlencoded"
# Some of Python's other codecs are no character sets, and take quadratic time.
_SLOW_CODECS = ("punycode", "idna")


async def data_of(request: Request) -> Any:
    """None for an empty body. Raises `RequestError`."""
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise RequestError("bad-request", "The body is compressed. Send it without Content-Encoding.")
    declared = email.message.Message()
    declared["content-type"] = request.headers.get("content-type", "")
    kind, charset = declared.get_content_type(), declared.get_content_charset() or "utf-8"
    body = await request.body()
    if not body.strip():
        return None
    if kind == "multipart/form-data":
        # The parser would drop the last field of a form that was cut short.
        if f"--{declared.get_boundary()}--".encode(errors="replace") not in body:
            raise RequestError("bad-request", "The form does not end with the boundary that Content-Type names.")
        return await _multipart(request)
    text = _decoded(body, charset)
    if kind.endswith(("/json", "+json")):
        return _json(text)
    # `curl -d` calls every body a form, and some senders name no type.
    if (kind == _FORM or not declared["content-type"]) and text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(RequestError):
            return _json(text)
    return _form(text, charset) if kind == _FORM else text


def _decoded(body: bytes, charset: str) -> str:
    if body.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        charset = "utf-16"
    with contextlib.suppress(LookupError, ValueError):
        if codecs.lookup(charset).name not in _SLOW_CODECS:
            return body.decode(charset).removeprefix("\ufeff")
    raise _not_text(charset)


def _not_text(charset: str) -> RequestError:
    message = f'The body is not text in "{charset[:40]}". Send UTF-8, or name its charset in Content-Type.'
    return RequestError("bad-request", message)


def _json(text: str) -> Any:
    try:
        return parse_json(text)
    except NodeError as error:
        raise RequestError(error.code, f"In the body: {error.message}") from None
    except ValueError as error:
        raise RequestError("bad-request", f"The body is not valid JSON: {error}") from None


def _form(text: str, charset: str) -> dict[str, Any]:
    if text.count("&") >= MOST_FIELDS:
        raise RequestError("limit-exceeded", f"The form has more than {MOST_FIELDS} fields. Send JSON.")
    try:
        return _gathered(parse_qsl(text, keep_blank_values=True, encoding=charset, errors="strict"))
    except ValueError:
        raise _not_text(charset) from None


async def _multipart(request: Request) -> dict[str, Any]:
    parser = MultiPartParser(
        request.headers, request.stream(), max_files=0, max_fields=MOST_FIELDS, max_part_size=limits.REQUEST_BYTES
    )
    try:
        return _gathered((await parser.parse()).multi_items())
    except (MultiPartException, ValueError) as error:
        raise RequestError("bad-request", f"The form cannot be read. Send text fields, and no files. {error}") from None


def _gathered(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return {name: found[0] if len(found) == 1 else found for name, found in values.items()}
