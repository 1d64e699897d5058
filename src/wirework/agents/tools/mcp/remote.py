"""A server at a URL, over streamable HTTP."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import httpcore2
import httpx2
from mcp.client.streamable_http import streamable_http_client

from wirework.agents.tools.mcp.link import Fate
from wirework.agents.tools.mcp.servers import RemoteServer, mcp_error
from wirework.core.errors import NodeError
from wirework.core.limits import VALUE_BYTES
from wirework.sdk.threads import in_daemon_thread
from wirework.web.clients import client_for

_CONNECT_SECONDS = 30
_CHECK_URL = 'Check "url": it must be a streamable HTTP endpoint, which often ends in /mcp, and not an older /sse one.'
_CHECK_KEY = 'Check the credential in "headers", such as Authorization: "Bearer {{secrets.NAME}}".'


class _ErrorStatus(httpx2.RequestError):
    """The SDK drops a response's status, but hands a `RequestError` to the caller whose request it was."""

    def __init__(self, response: httpx2.Response) -> None:
        super().__init__(f"{response.status_code} {response.reason_phrase}".strip(), request=response.request)
        self.status = response.status_code
        self.lost_session = self.status in (400, 404) and "mcp-session-id" in response.request.headers


async def _raise_error_status(response: httpx2.Response) -> None:
    request = response.request
    # Older servers refuse the probe for the newest revision in every way there is, and the SDK then falls back.
    if not response.is_error or request.method != "POST" or request.headers.get("mcp-method") == "server/discover":
        return
    error = _ErrorStatus(response)
    if error.lost_session or error.status in (401, 403, 405) or not await _is_protocol_error(response):
        raise error


async def _is_protocol_error(response: httpx2.Response) -> bool:
    return "json" in response.headers.get("content-type", "") and b'"jsonrpc"' in await response.aread()


class _PublicOnly(httpx2.AsyncBaseTransport):
    """Sends through the client that checks each address as it connects."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        client = await client_for(only_public=True)
        try:
            return await client.send(request, stream=True)
        except (NodeError, httpcore2.ConnectError, httpcore2.ConnectTimeout) as error:
            raise httpx2.ConnectError(str(error), request=request) from error
        except (httpcore2.NetworkError, httpcore2.ProtocolError) as error:
            raise httpx2.ReadError(str(error), request=request) from error


class RemoteLink:
    def __init__(self, server: RemoteServer) -> None:
        self._server = server
        self._notes: list[str] = []

    @contextlib.asynccontextmanager
    async def transport(self) -> AsyncIterator[Any]:
        # Making a client reads the trusted certificates from disk.
        async with (
            await in_daemon_thread(self._client) as client,
            streamable_http_client(
                self._server.url, http_client=client, max_sse_event_size=VALUE_BYTES, keep_open_on_network_error=True
            ) as streams,
        ):
            yield streams

    def _client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            transport=_PublicOnly() if self._server.must_be_public else None,
            trust_env=not self._server.must_be_public,
            headers=dict(self._server.headers),
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2),
            event_hooks={"response": [_raise_error_status]},
        )

    def is_gone(self) -> bool:
        return False

    def cut(self) -> None:
        """There is no process: cancelling the transport is all it takes."""

    def note(self, line: str) -> None:
        self._notes = [*self._notes[-20:], line]

    def take_log(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def fate(self, error: BaseException) -> Fate:
        cause = error.__cause__
        # The SDK also reconnects, with a GET, to a stream that broke off in mid-call.
        if not isinstance(cause, httpx2.RequestError) or cause.request.method != "POST":
            return "unknown"
        if isinstance(cause, _ErrorStatus):
            # A gateway that gave up cannot know what the server did.
            return "unsent" if cause.lost_session else "unknown" if cause.status in (502, 504, 524) else "refused"
        return "unsent" if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout) else "unknown"

    async def explain(self, error: BaseException) -> NodeError:
        cause = error.__cause__ if isinstance(error.__cause__, httpx2.RequestError) else error
        if isinstance(refusal := cause.__cause__, NodeError):
            return refusal
        if isinstance(cause, _ErrorStatus):
            is_busy = cause.status == 429 or cause.status >= 500
            remedy = _CHECK_KEY if cause.status in (401, 403) else "Try again later." if is_busy else _CHECK_URL
            return mcp_error(f"{self._server} answered {cause}. {remedy}")
        reason = str(cause).rstrip(".") or type(cause).__name__
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return mcp_error(f'{self._server} could not be reached ({reason}). Check "url", and that it is running.')
        if isinstance(cause, httpx2.RequestError) or "stream ended" in reason:
            return mcp_error(f"{self._server} broke off before it answered ({reason}). Look at its log.")
        return mcp_error(f"{self._server} did not answer as MCP requires ({reason}). {_CHECK_URL}")

    def explain_silence(self, seconds: float) -> NodeError:
        return mcp_error(f'{self._server} did not answer within {seconds:g} s. Check "url", or raise "timeout".')
