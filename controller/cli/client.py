"""The operator's commands' way to the controller."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from controller.cli.output import Exit, fail
from controller.logs import printable

if TYPE_CHECKING:
    from httpx import Response

_DEFAULT_URL = "http://127.0.0.1:9696"
_ANSWER_SECONDS = 20.0


class Controller:
    """The controller at BARYON_URL. A call that fails ends the command, with the fitting exit code."""

    def __init__(self) -> None:
        import ssl

        import httpx

        authority = os.environ.get("BARYON_CA", "").strip()
        url = os.environ.get("BARYON_URL", "").strip() or _DEFAULT_URL
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        try:
            # Plain HTTP has no use for the system's certificates, and loading them is slow.
            secure = self._url.lower().startswith("https")
            trusted = ssl.create_default_context(cafile=authority) if authority else secure
            self._http = httpx.Client(base_url=self._url, headers=_credentials(), verify=trusted)
        except OSError as error:
            fail(f"BARYON_CA: {authority} is not a CA's certificate: {error.strerror}", Exit.WRONG_CALL)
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
        with self._reaching():
            reply = self._http.request(
                method, _rooted(path), json=body, params=query, timeout=takes + _ANSWER_SECONDS
            )
        return self._content(reply, also_accept)

    def stream(self, path: str, body: object, query: dict[str, Any], takes: float) -> Iterator[Any]:
        """POST, and yield the JSON of each line of the reply as it comes."""
        with (
            self._reaching(),
            self._http.stream(
                "POST", _rooted(path), content=json.dumps(body), params=query, timeout=takes
            ) as reply,
        ):
            if not reply.is_success:
                reply.read()
                self._content(reply)
            yield from map(json.loads, reply.iter_lines())

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except httpx.HTTPError as error:
            advice = "Start it with `baryon serve`, or point BARYON_URL at it."
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                advice = (
                    "Point BARYON_CA at authorities/controllers.pem, and use an address in its certificate."
                )
            fail(f"cannot reach the controller at {self._url}: {error}. {advice}", Exit.UNREACHABLE)

    def _content(self, reply: "Response", also_accept: Collection[int] = ()) -> Any:
        import httpx

        if reply.status_code == httpx.codes.UNAUTHORIZED:
            fail("the controller needs a valid token. Put one in BARYON_TOKEN.", Exit.WRONG_CALL)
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


def _rooted(path: str) -> str:
    return path if path.startswith("/v2.0/") else f"/baryon/v1{path}"


def _credentials() -> dict[str, str]:
    token = os.environ.get("BARYON_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        fail("BARYON_TOKEN has characters that no token has. Copy it again.", Exit.WRONG_CALL)
    return {"X-Auth-Token": token} if token else {}
