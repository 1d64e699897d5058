"""A server without an SDK, in an old revision: `plain.py REVISION [QUIRK...]`. With `http` it prints a port."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

revision, *quirks = sys.argv[1:]
PAGES = {None: (["first"], ""), "": (["answer", "grow"], "last"), "last": (["pid", "forget"], None)}
sessions = set()


def record(name, text):
    with Path(name).open("a") as file:
        file.write(f"{text}\n")


def say(message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def list_tools(cursor):
    names, following = PAGES.get(cursor, ([], None))
    if "endless" in quirks:
        following = uuid.uuid4().hex
    if "circular" in quirks:
        following = ""
    page = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in names]}
    return page if following is None else {**page, "nextCursor": following}


def call_tool(name, arguments):
    if name == "answer":
        return arguments
    if name == "grow":
        PAGES["last"][0].append("grown")
        say({"method": "notifications/tools/list_changed"})
    if name == "forget":
        sessions.clear()
    return {"result": {"content": [{"type": "text", "text": str(os.getpid())}]}}


def answer(request):
    method, params = request["method"], request.get("params", {})
    record("requests", method)
    if method == "initialize":
        info = {"name": "plain", "version": "1"}
        return {"result": {"protocolVersion": revision, "capabilities": {"tools": {}}, "serverInfo": info}}
    if method == "tools/list":
        return {"result": list_tools(params.get("cursor"))}
    if method == "tools/call":
        return call_tool(params["name"], params.get("arguments"))
    return {"error": {"code": -32601, "message": "Method not found"}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        session = self.headers["mcp-session-id"]
        if request["method"] == "initialize":
            sessions.add(session := uuid.uuid4().hex)
        if session not in sessions:
            return self.send_error(404 if session else 400)
        reply = answer(request)
        if "status" in reply:
            return self.send_error(reply["status"])
        self.send_response(200 if "id" in request else 202)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", session)
        self.end_headers()
        return self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **reply}).encode())

    def log_message(self, *_):
        pass


if "stubborn" in quirks:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    record("pids", subprocess.Popen(["sleep", "60"], start_new_session=True).pid)
record("pids", os.getpid())
if "chatty" in quirks:
    print("Starting up!", flush=True)
    print("noise\n" * 50_000 + "ready", file=sys.stderr, flush=True)
if "http" in quirks:
    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(listener.server_port, flush=True)
    listener.serve_forever()
if "silent" not in quirks:
    for request in map(json.loads, sys.stdin):
        reply = answer(request)
        if "id" in request:
            say({"id": request["id"], **reply})
if {"silent", "stubborn"}.intersection(quirks):
    time.sleep(60)
