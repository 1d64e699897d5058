"""The peer: one FastAPI route that checks a JSON body and answers with JSON, on the same uvicorn."""

import socket
import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

app = FastAPI()


class Asked(BaseModel):
    message: str


@app.post("/api/flows/{flow}/runs")
async def run(flow: str, body: Asked):
    return {"flow": flow, "reply": f"Hello, {body.message}"}


@app.get("/healthz")
async def health():
    return {}


listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, server_header=False)).run([listener])
