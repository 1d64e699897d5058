"""Hands an email to the server that `SMTP_URL` names."""

import contextlib
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import unquote, urlsplit

import aiosmtplib

from wirework.core.errors import NodeError, OutcomeUnknown
from wirework.nodes.actions.excerpts import excerpt
from wirework.sdk.services import Services

COMMAND_SECONDS = 30
_PORTS = {"smtp": 587, "smtps": 465}
_FAILURES = (aiosmtplib.SMTPException, OSError, ValueError)


@dataclass(frozen=True, slots=True)
class MailServer:
    host: str
    port: int
    uses_tls: bool
    user: str
    password: str = field(repr=False)

    @classmethod
    def of(cls, services: Services) -> "MailServer":
        try:
            url = urlsplit((services.secret("SMTP_URL") or "").strip())
            port = url.port or _PORTS.get(url.scheme, 0)
        except ValueError:
            url = None
        if url is None or url.scheme not in _PORTS or not url.hostname or "@" in url.path + url.query + url.fragment:
            form = "smtp://user:password@host:587 or smtps://…, with the user and the password percent-encoded"
            raise NodeError("delivery-failed", f"SMTP_URL is missing or not valid. Put it in .env as {form}.")
        password = unquote(url.password or "")
        if password:
            services.hide("SMTP_URL password", password)
        return cls(url.hostname, port, url.scheme == "smtps", unquote(url.username or ""), password)

    async def send(self, sender: str, recipients: list[str], mail: bytes) -> dict[str, str]:
        """Why each recipient who did not get it was refused. A `NodeError` means that no one got it."""
        client = aiosmtplib.SMTP(hostname=self.host, port=self.port, use_tls=self.uses_tls, timeout=COMMAND_SECONDS)
        try:
            await client.connect()
            await self._log_in(client)
            refused = await _address(client, sender, recipients, mail.isascii())
            await _hand_over(client, mail)
        except _FAILURES as error:
            message = f'The mail server "{self.host}" did not take the email: {_reason(error)}'
            raise NodeError("delivery-failed", message) from None
        finally:
            client.close()
        return refused

    async def _log_in(self, client: aiosmtplib.SMTP) -> None:
        if not self.user:
            return
        if client.get_transport_info("sslcontext") is None and not is_loopback(
            client.get_transport_info("peername")[0]
        ):
            message = f'The mail server "{self.host}" offers no encryption, so the password was not sent.'
            raise NodeError("delivery-failed", f"{message} Use smtps:// in SMTP_URL, or a port with STARTTLS.")
        await client.login(self.user, self.password)


def is_loopback(address: str) -> bool:
    return ip_address(address).is_loopback


async def _address(client: aiosmtplib.SMTP, sender: str, recipients: list[str], is_ascii: bool) -> dict[str, str]:
    await client.mail(sender, options=[] if is_ascii else ["SMTPUTF8"], encoding="utf-8")
    refused = {}
    for recipient in recipients:
        try:
            await client.rcpt(recipient, encoding="utf-8")
        except aiosmtplib.SMTPRecipientRefused as error:
            refused[recipient] = _reason(error)
    if len(refused) == len(recipients):
        raise NodeError("delivery-failed", f"The mail server refused {refusals_text(refused)}.")
    return refused


async def _hand_over(client: aiosmtplib.SMTP, mail: bytes) -> None:
    try:
        await client.data(mail, timeout=None)
    except _FAILURES as error:
        if isinstance(error, aiosmtplib.SMTPDataError) and error.code >= 400:
            raise
        raise OutcomeUnknown from error
    with contextlib.suppress(*_FAILURES):
        await client.quit(timeout=1)


def refusals_text(refused: dict[str, str]) -> str:
    return ", ".join(f"{recipient} ({reason})" for recipient, reason in refused.items())


def _reason(error: Exception) -> str:
    is_answer = isinstance(error, aiosmtplib.SMTPResponseException)
    return excerpt(f"{error.args[0]} {error.args[1]}" if is_answer else str(error) or type(error).__name__)
