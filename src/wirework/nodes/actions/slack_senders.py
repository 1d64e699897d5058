"""The two ways to post to Slack. Each tells a refusal from a post that may have arrived."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from wirework.core.errors import NodeError, OutcomeUnknown
from wirework.core.values import json_text
from wirework.nodes.actions.excerpts import excerpt
from wirework.web.fetch import Unanswered, fetch
from wirework.web.urls import Address

# Slack says of these that a part of the operation may have succeeded.
_UNCERTAIN = ("internal_error", "fatal_error")
_REMEDIES = {
    "channel_not_found": "Check the channel, and invite the app if it is private.",
    "not_in_channel": "Invite the app to the channel.",
    "invalid_auth": "Check the token.",
    "missing_scope": "Give the app the scope chat:write.",
    "no_service": "Check the webhook's URL.",
}


class RateLimited(Exception):
    def __init__(self, headers: Mapping[str, Any]) -> None:
        asked = re.fullmatch(r"\d+(\.\d+)?", str(headers.get("retry-after")).strip())
        self.seconds = max(float(asked[0]), 1) if asked else 1


def _refusal(reason: str) -> NodeError:
    return NodeError("delivery-failed", f"Slack refused the message: {reason}. {_REMEDIES.get(reason, '')}".strip())


@dataclass(frozen=True, slots=True)
class WebApi:
    token: str = field(repr=False)
    url: str

    async def send(self, post: dict[str, Any]) -> dict[str, Any]:
        # The library's own retries would post again after a lost connection, and it overlooks NO_PROXY.
        timeout = aiohttp.ClientTimeout(connect=10)
        async with aiohttp.ClientSession(timeout=timeout) as session:
            client = AsyncWebClient(self.token, self.url, session=session, retry_handlers=[])
            parts = urlsplit(self.url)
            client.proxy = None if proxy_bypass(parts.netloc) else getproxies().get(parts.scheme)
            try:
                answer = await client.api_call("chat.postMessage", json=post)
            except SlackApiError as error:
                raise _failure(error.response) from None
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                raise NodeError("delivery-failed", f"Slack cannot be reached: {error}") from None
            except Exception as error:
                raise OutcomeUnknown from error
        if not isinstance(answer.data, dict):
            raise OutcomeUnknown
        return {"ts": answer.data.get("ts"), "channel": answer.data.get("channel")}


def _failure(answer: AsyncSlackResponse | aiohttp.ClientResponse) -> Exception:
    """The library hands over the HTTP client's answer when it cannot read the body."""
    status, data = (answer.status_code, answer.data) if isinstance(answer, AsyncSlackResponse) else (answer.status, {})
    reason = data.get("error") if isinstance(data, dict) else None
    if status == 429 or reason == "ratelimited":
        return RateLimited(answer.headers)
    if status < 400 and (reason is None or reason in _UNCERTAIN):
        return OutcomeUnknown()
    return _refusal(excerpt(str(reason or f"status {status}")))


@dataclass(frozen=True, slots=True)
class Webhook:
    address: Address = field(repr=False)
    allow_hosts: Sequence[str]

    async def send(self, post: dict[str, Any]) -> dict[str, Any]:
        try:
            answer = await fetch(
                self.address.url,
                method="POST",
                headers={"content-type": "application/json"},
                body=json_text(post).encode(errors="backslashreplace"),
                allow_hosts=self.allow_hosts,
                host_is_written=not self.address.host_is_data,
                follow_redirects=False,
            )
        except Unanswered:
            raise OutcomeUnknown from None
        except NodeError as error:
            raise NodeError(error.code.replace("http-error", "delivery-failed"), error.message) from None
        if answer.status == 429:
            raise RateLimited(answer.headers)
        said = answer.body.decode(errors="replace")
        if answer.status >= 300 or re.search(r'"ok"\s*:\s*false', said):
            raise _refusal(excerpt(said) or f"status {answer.status}")
        return {}
