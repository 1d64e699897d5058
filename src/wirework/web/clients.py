"""Each event loop's two clients: one for any host, and one that can connect only to public addresses."""

import asyncio
import functools
import ssl
from collections.abc import AsyncIterator
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpcore2
import httpx2

from wirework.core.loop_local import LoopLocal
from wirework.web.addresses import public_addresses

_CONNECT_SECONDS = 10
_LIMITS: dict[str, Any] = {"max_connections": 1000, "max_keepalive_connections": 100, "keepalive_expiry": 5}


class _PublicNetwork(httpcore2.AsyncNetworkBackend):
    """Checks as it connects, so a name cannot resolve one way for the check and another for the request."""

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Any = None,
    ) -> httpcore2.AsyncNetworkStream:
        try:
            addresses = await public_addresses(host, port)
        except (OSError, UnicodeError) as error:
            raise httpcore2.ConnectError(str(error)) from None
        failure: Exception = httpcore2.ConnectError("it has no address")
        for address in addresses:
            try:
                return await httpcore2.AnyIOBackend().connect_tcp(address, port, timeout)
            except (httpcore2.ConnectError, httpcore2.ConnectTimeout) as error:
                failure = error
        raise failure


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: httpcore2.Response) -> None:
        self._response = response

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._response.aiter_stream()

    async def aclose(self) -> None:
        await self._response.aclose()


class _PublicTransport(httpx2.AsyncBaseTransport):
    """The library's own transport takes no network backend. This one uses no proxy, which would resolve again."""

    def __init__(self, certificates: ssl.SSLContext) -> None:
        self._pool = httpcore2.AsyncConnectionPool(certificates, network_backend=_PublicNetwork(), **_LIMITS)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        answer = await self._pool.handle_async_request(
            httpcore2.Request(
                request.method,
                httpcore2.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path),
                headers=request.headers.raw,
                content=request.stream,
                extensions=request.extensions,
            )
        )
        return httpx2.Response(answer.status, headers=answer.headers, stream=_Body(answer))

    async def aclose(self) -> None:
        await self._pool.aclose()


@functools.cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _make(only_public: bool) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        transport=_PublicTransport(_certificates()) if only_public else None,
        trust_env=not only_public,
        verify=_certificates(),
        limits=httpx2.Limits(**_LIMITS),
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        # Runs of different users share a client, so it keeps no cookie.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )


async def _close(clients: dict[bool, httpx2.AsyncClient]) -> None:
    for client in clients.values():
        await client.aclose()


_clients: LoopLocal[dict[bool, httpx2.AsyncClient]] = LoopLocal(dict, _close)


async def client_for(*, only_public: bool) -> httpx2.AsyncClient:
    clients = _clients.get()
    if only_public not in clients:
        # Reading the certificates blocks.
        clients.setdefault(only_public, await asyncio.to_thread(_make, only_public))
    return clients[only_public]
