"""One request, with its redirects and its limits. It loads the HTTP client, so import it on first use."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import httpcore2
import httpx2

from wirework.core import limits
from wirework.core.errors import NodeError
from wirework.core.textfiles import size_text
from wirework.web.addresses import is_allowed
from wirework.web.clients import client_for

MOST_REDIRECTS = 10
_USUAL_HEADERS = {"user-agent": "wirework", "accept": "*/*", "accept-encoding": "gzip, deflate"}
# Any other header may be a credential, such as X-Api-Key.
_HARMLESS_HEADERS = {*_USUAL_HEADERS, "accept-language", "content-type", "content-length", "host", "range"}
_NEVER_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpcore2.ConnectError, httpcore2.ConnectTimeout)
_MALFORMED = (httpx2.LocalProtocolError, httpcore2.LocalProtocolError)
_BROKEN = (
    *(httpx2.HTTPError, httpx2.InvalidURL, UnicodeError, OSError),
    *(httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.TimeoutException),
)


class Unanswered(NodeError):
    """A failure after the request may have reached a server, and had its effect there."""


@dataclass(frozen=True, slots=True)
class Fetched:
    url: str
    """After redirects."""
    status: int
    headers: dict[str, str]
    """With names in lower case."""
    body: bytes
    """Decompressed."""


async def fetch(
    url: str,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    body: bytes | None = None,
    allow_hosts: Sequence[str] = (),
    host_is_written: bool = False,
    timeout: float | None = None,
    most_bytes: int = limits.VALUE_BYTES,
    follow_redirects: bool = True,
    redirected_from: str | None = None,
) -> Fetched:
    """The answer, whatever its status. `host_is_written` says that the flow's author wrote the host, not run data.

    With `redirected_from`, the headers and the trust were meant for that URL, and carry over as in any redirect.
    """
    request = _request(method, url, headers or {}, body)
    if redirected_from is not None:
        host_is_written &= _redirect(httpx2.URL(redirected_from), request)
    host = request.url.host
    try:
        async with asyncio.timeout(timeout):
            return await _follow(request, allow_hosts, host_is_written, most_bytes, follow_redirects)
    except TimeoutError:
        raise Unanswered("timeout", f'The host "{host}" did not finish its answer in time.') from None


async def prepare(url: str, *, host_is_written: bool) -> None:
    """Do what is slow or can fail before anything is sent, ahead of a side effect."""
    _request("GET", url, {}, None)
    await client_for(only_public=not host_is_written)


def _request(method: str, url: str, headers: Mapping[str, str], body: bytes | None) -> httpx2.Request:
    try:
        merged = _USUAL_HEADERS | {name.lower(): value for name, value in headers.items()}
        encoded = {name.encode(): value.encode() for name, value in merged.items()}
        request = httpx2.Request(method, url.strip(), headers=encoded, content=body)
        _check_url(request.url)
    except (httpx2.InvalidURL, ValueError) as error:
        raise NodeError("http-error", f"The URL or a header is not valid: {error}") from None
    return request


def _check_url(url: httpx2.URL) -> None:
    if url.scheme not in ("http", "https") or not url.host:
        raise NodeError("http-error", "A URL must begin with http:// or https://, and name a host.")
    if not 0 <= (url.port or 0) <= 65535:
        raise NodeError("http-error", f"The URL's port, {url.port}, is not between 0 and 65535.")


async def _follow(
    request: httpx2.Request, allow_hosts: Sequence[str], is_written: bool, most_bytes: int, follows: bool
) -> Fetched:
    for hop in range(MOST_REDIRECTS + 1):
        url = request.url
        try:
            _check_url(url)
            port = url.port or (443 if url.scheme == "https" else 80)
            is_trusted = is_written or is_allowed(url.host, port, allow_hosts)
            outcome = await _send(request, is_trusted, most_bytes, follows)
        except NodeError as error:
            if hop:
                raise Unanswered(error.code, f"After a redirect: {error.message}") from None
            raise
        if isinstance(outcome, Fetched):
            return outcome
        request = outcome
        is_written &= _redirect(url, request)
    raise Unanswered("http-error", f'The host "{url.host}" redirected more than {MOST_REDIRECTS} times.')


def _redirect(old: httpx2.URL, request: httpx2.Request) -> bool:
    """Drop what must not travel on, and tell whether the host is the same. Where a server sends us is run data."""
    if not _keeps_credentials(old, request.url):
        for name in set(request.headers) - _HARMLESS_HEADERS:
            del request.headers[name]
    return request.url.host == old.host


def _keeps_credentials(old: httpx2.URL, new: httpx2.URL) -> bool:
    """Within an origin, and on the way from http to https at the usual ports."""
    is_upgrade = (old.scheme, new.scheme, old.port) == ("http", "https", None)
    return (old.host, old.port) == (new.host, new.port) and (old.scheme == new.scheme or is_upgrade)


async def _send(request: httpx2.Request, is_trusted: bool, most_bytes: int, follows: bool) -> Fetched | httpx2.Request:
    """The answer, or the request that it redirects to."""
    client, host = await client_for(only_public=not is_trusted), request.url.host
    request.extensions["timeout"] = client.timeout.as_dict()
    try:
        async with contextlib.aclosing(await client.send(request, stream=True)) as response:
            if follows and response.next_request is not None:
                return response.next_request
            body = await _read(response, most_bytes)
            return Fetched(str(request.url), response.status_code, dict(response.headers), body)
    except _NEVER_SENT as error:
        raise NodeError("http-error", f'The host "{host}" cannot be reached: {_reason(error)}') from None
    except _MALFORMED:
        # The library's message quotes the header, which may be a credential.
        raise NodeError("http-error", "The method or a header is not valid. Look for a line break in it.") from None
    except _BROKEN as error:
        raise Unanswered("http-error", f'The answer from "{host}" is broken: {_reason(error)}') from None


async def _read(response: httpx2.Response, most_bytes: int) -> bytes:
    """The library decompresses in small pieces, so a small download cannot fill the memory."""
    body = bytearray()
    async for piece in response.aiter_bytes():
        body += piece
        if max(len(body), response.num_bytes_downloaded) > most_bytes:
            size = size_text(most_bytes)
            message = f'The answer from "{response.url.host}" is larger than {size}. Ask for less, or a page at a time.'
            raise Unanswered("limit-exceeded", message)
    return bytes(body)


def _reason(error: Exception) -> str:
    return str(error) or type(error).__name__
