"""Serves the page's files. They hold no data, so they need no token."""

import hashlib
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from controller.model.errors import NotFound

PAGE_PATH = "/ui"
_FOLDER = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
# With Trusted Types and no policy, a browser refuses to parse any string as markup.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


def serve_files(app: FastAPI) -> None:
    names = {each.name for each in _FOLDER.iterdir() if each.suffix in _TYPES}
    app.state.open_paths |= {PAGE_PATH, *(f"{PAGE_PATH}/{each}" for each in names)}

    @app.get(PAGE_PATH, response_class=Response)
    async def page(request: Request) -> Response:
        """The web page. Its addresses are relative, so that it also works under a proxy's prefix."""
        if not request.scope["raw_path"].endswith(b"/"):
            return RedirectResponse("ui/")
        return _reply(request, "index.html")

    @app.get(PAGE_PATH + "/{name}", response_class=Response)
    async def file(request: Request, name: str) -> Response:
        if name not in names:
            raise NotFound("NotFound", "The web page has no such file.")
        return _reply(request, name)


def _reply(request: Request, name: str) -> Response:
    content = (_FOLDER / name).read_bytes()
    tag = f'"{hashlib.blake2b(content, digest_size=12).hexdigest()}"'
    headers = _HEADERS | {"ETag": tag}
    if request.headers.get("if-none-match") == tag:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPES[Path(name).suffix])
