"""A real mail server on loopback, which a test can tell to refuse or to hang up."""

import asyncio
import email
import email.policy
import socket
import ssl
import threading
from urllib.parse import quote

import pytest
import trustme
from aiosmtpd.smtp import SMTP, AuthResult

SENDER = "flows@example.com"
HANG_UP = object()


class MailServer:
    """`security` is plain, starttls or tls, and `login` a (user, password) that it demands. `env` points a flow at it.

    `mails` holds each parsed message that it took, with `recipients` and `raw`. `refused` maps an address to the answer
    that it gets. `answers` are given in turn to whole messages; `HANG_UP` takes one without saying so.
    """

    def __init__(self, folder, security="plain", login=None):
        self.mails, self.refused, self.answers, self.logins = [], {}, [], []
        self._security, self._login, self._tls, self._sessions = security, login, None, []
        self._socket = socket.create_server(("127.0.0.1", 0))
        who = f"{quote(login[0], safe='')}:{quote(login[1], safe='')}@" if login else ""
        url = f"{'smtps' if security == 'tls' else 'smtp'}://{who}127.0.0.1:{self._socket.getsockname()[1]}"
        self.env = {"SMTP_URL": url, "SMTP_FROM": SENDER}
        if security != "plain":
            authority, self._tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            authority.issue_cert("127.0.0.1").configure_cert(self._tls)
            self.env["SSL_CERT_FILE"] = str(folder / "mail-ca.pem")
            authority.cert_pem.write_to_path(self.env["SSL_CERT_FILE"])

    def __enter__(self):
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve()], daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._loop.close()

    async def _serve(self):
        tls = self._tls if self._security == "tls" else None
        server = await self._loop.create_server(self._session, sock=self._socket, ssl=tls)
        await self._stop.wait()
        server.close()
        for session in self._sessions:
            if session.transport:
                session.transport.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    def _session(self):
        upgrades = self._security == "starttls"
        options = {"tls_context": self._tls if upgrades else None, "require_starttls": upgrades}
        options |= {"authenticator": self._authenticate, "auth_require_tls": False, "enable_SMTPUTF8": True}
        self._sessions.append(SMTP(self, hostname="mail.test", loop=self._loop, **options))
        return self._sessions[-1]

    def _authenticate(self, server, session, envelope, mechanism, given):
        self.logins.append((given.login.decode(), given.password.decode()))
        return AuthResult(success=self.logins[-1] == self._login, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self._login and not session.authenticated:
            return "530 Log in first"
        if address not in self.refused:
            envelope.rcpt_tos.append(address)
        return self.refused.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        answer = self.answers.pop(0) if self.answers else "250 OK"
        if answer is HANG_UP or answer.startswith("250"):
            mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
            mail.recipients, mail.raw = envelope.rcpt_tos, envelope.content
            mail.was_encrypted = server.transport.get_extra_info("ssl_object") is not None
            self.mails.append(mail)
        if answer is HANG_UP:
            server.transport.abort()
            return "250 OK"
        return answer


def part(mail, kind="plain"):
    return mail.get_body((kind,)).get_content().replace("\r\n", "\n").rstrip("\n")


@pytest.fixture
def smtp(request, monkeypatch, tmp_path):
    """The server that flows send through. Parametrize it indirectly with the arguments of `MailServer`."""
    monkeypatch.chdir(tmp_path)
    with MailServer(tmp_path, **getattr(request, "param", {})) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
