"""The scripted model, which also lists its models as OpenAI, Anthropic and Gemini do."""

import json

from support.model_server import ModelServer


class ListingServer(ModelServer):
    """`listings` has the path and headers of each request for the list. `answer` is a status and a body to send."""

    def __init__(self):
        super().__init__()
        self.listings = []
        self.answer = None
        self.urls = {name: value for name, value in self.env.items() if not name.endswith("_KEY")}
        self.RequestHandlerClass = type("Handler", (self.RequestHandlerClass,), {"do_GET": _list})


def _list(handler):
    headers = {name.lower(): value for name, value in handler.headers.items()}
    handler.server.listings.append((handler.path, headers))
    status, body = handler.server.answer or (200, _models(handler.path, headers))
    is_page = isinstance(body, bytes)
    content = body if is_page else json.dumps(body).encode()
    handler.send_response(status)
    handler.send_header("content-type", "text/html" if is_page else "application/json")
    handler.send_header("content-length", str(len(content)))
    handler.end_headers()
    handler.wfile.write(content)


def _models(path, headers):
    if path.startswith("/v1beta/"):
        methods = {"gemini-small": "generateContent", "embedder": "embedContent"}
        return {"models": [{"name": f"models/{k}", "supportedGenerationMethods": [v]} for k, v in methods.items()]}
    if "anthropic-version" in headers:
        return {"data": [{"id": "claude-small", "type": "model"}], "has_more": False}
    return {"data": [{"id": name} for name in ("small", "large", "text-embedding-3")]}
