"""The built page and its assets, which are all that is served without the key."""

import re
from pathlib import Path

from fastapi import APIRouter
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response

BUNDLE = Path(__file__).with_name("bundle")
NOT_BUILT = "The editor's page is not built. In Wirework's folder, run \"make editor\", which needs Node.js."

# No dot file, and no other folder.
_ASSET = re.compile(r"\w[\w.-]{0,200}", re.ASCII)
_HASHED = re.compile(r".+-[\w-]{8}\.\w+")
# The system's own table may call a script plain text, which the browser would then refuse to run.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".woff2": "font/woff2"}


def is_built() -> bool:
    return (BUNDLE / "index.html").is_file()


def is_of_page(path: str) -> bool:
    return path == "/" or path.startswith("/assets/")


def page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    @router.api_route("/", methods=["GET", "HEAD"])
    def read_page() -> Response:
        return HTMLResponse((BUNDLE / "index.html").read_bytes()) if is_built() else PlainTextResponse(NOT_BUILT, 503)

    @router.api_route("/assets/{name}", methods=["GET", "HEAD"])
    def read_asset(name: str) -> Response:
        path = BUNDLE / "assets" / name
        if not (_ASSET.fullmatch(name) and path.is_file()):
            raise HTTPException(404)
        kept = "max-age=31536000, immutable" if _HASHED.fullmatch(name) else "no-cache"
        return FileResponse(path, headers={"cache-control": kept}, media_type=_MEDIA_TYPES.get(path.suffix))

    return router
