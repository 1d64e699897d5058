"""A scripted Slack on loopback: chat.postMessage, and an incoming webhook."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

TOKEN = "xoxb-token-of-the-tests"
WEBHOOK_PATH = "/services/T1/B1/the-secret-part"
OK, HANG_UP = object(), object()


def refusal(reason):
    return 200, {}, {"ok": False, "error": reason}


def rate_limit(seconds):
    return 429, {"Retry-After": seconds}, {"ok": False, "error": "ratelimited"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        slack = self.server
        slack.posts.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        slack.times.append(time.monotonic())
        answer = slack.answers.pop(0) if slack.answers else OK
        if answer is HANG_UP:
            return
        status, headers, body = self._usual_answer() if answer is OK else answer
        kind, text = ("text/html", body) if isinstance(body, str) else ("application/json", json.dumps(body))
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": len(text.encode()), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def _usual_answer(self):
        if self.path == WEBHOOK_PATH:
            return 200, {}, "ok"
        if self.path != "/api/chat.postMessage":
            return 404, {}, "no_service"
        if self.headers["authorization"] != f"Bearer {TOKEN}":
            return refusal("invalid_auth")
        return 200, {}, {"ok": True, "channel": "C1", "ts": f"1700000000.{len(self.server.posts):04}00"}

    def log_message(self, *args):
        pass


class SlackServer(ThreadingHTTPServer):
    """`posts` holds every request's JSON, and `times` when it came. `env` points a flow at it.

    `answers` are given in turn: (status, headers, body), `HANG_UP`, or `OK`, which is also what follows the last.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.posts, self.times, self.answers = [], [], []
        url = f"http://127.0.0.1:{self.server_port}"
        self.webhook_url = url + WEBHOOK_PATH
        self.env = {"SLACK_API_URL": f"{url}/api/", "SLACK_BOT_TOKEN": TOKEN, "no_proxy": "*"}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def texts(self):
        return [post["text"] for post in self.posts]


@pytest.fixture
def slack(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with SlackServer() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server
