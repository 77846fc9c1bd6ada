"""The operator's commands' way to the controller."""

import os
from collections.abc import Collection
from typing import Any

from controller.cli.output import Exit, fail
from controller.logs import printable

_DEFAULT_URL = "http://127.0.0.1:9696"
_ANSWER_SECONDS = 20.0


class Controller:
    """The controller at BARYON_URL. A call that fails ends the command, with the fitting exit code."""

    def __init__(self) -> None:
        import httpx

        url = os.environ.get("BARYON_URL", "").strip() or _DEFAULT_URL
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            self._http = httpx.Client(base_url=f"{self._url}/baryon/v1")
        except httpx.InvalidURL as error:
            fail(f"BARYON_URL: {url!r} is not a URL: {error}. Try {_DEFAULT_URL}", Exit.WRONG_CALL)

    def call(
        self,
        method: str,
        path: str,
        *,
        body: object = None,
        query: dict[str, Any] | None = None,
        takes: float = 0.0,
        also_accept: Collection[int] = (),
    ) -> Any:
        """Return the reply's JSON. `takes` is how long the controller has been asked to wait."""
        import httpx

        try:
            reply = self._http.request(method, path, json=body, params=query, timeout=takes + _ANSWER_SECONDS)
        except httpx.HTTPError as error:
            fail(
                f"cannot reach the controller at {self._url}: {error}. "
                "Start it with `baryon serve`, or point BARYON_URL at it.",
                Exit.UNREACHABLE,
            )
        if reply.status_code == httpx.codes.NO_CONTENT:
            return None
        try:
            content = reply.json()
            if reply.is_success or reply.status_code in also_accept:
                return content
            message = printable(content["NeutronError"]["message"])
            fail(message, Exit.WRONG_CALL if reply.is_client_error else Exit.FAILED)
        except (ValueError, KeyError, TypeError):
            fail(
                f"what answers at {self._url} is not a Baryon controller (HTTP {reply.status_code}). "
                "Point BARYON_URL at one.",
                Exit.UNREACHABLE,
            )
