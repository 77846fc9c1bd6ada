"""Without authentication, a browser must not lend its place on the network to a web page."""

from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from controller.api.page.files import PAGE_PATH
from controller.api.rest.replies import error_reply
from controller.settings import Settings

_PROBES = ("/healthz", "/readyz")
_CAUSE = "This controller has no authentication."


class OriginCheck:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._origins = app, settings.cors_origins
        advertised = urlsplit(settings.advertised_rest or "").hostname
        self._names = {"localhost", advertised, *settings.allowed_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http" and scope["path"] not in _PROBES:
            headers = Headers(scope=scope)
            if not self._is_own(host := headers.get("host", "localhost").lower()):
                advice = f"Use an IP address, or add {host!r:.260}, with no port, to allowed_hosts."
                answer = error_reply(403, "HostNotAllowed", f"{_CAUSE} {advice}")
            elif scope["path"] != PAGE_PATH and not self._is_welcome(headers, host):  # a link may open it
                advice = "A web page may call it only from an origin in cors_origins."
                answer = error_reply(403, "OriginNotAllowed", f"{_CAUSE} {advice}")
        await answer(scope, receive, send)

    def _is_own(self, host: str) -> bool:
        """Any other name may be a page's own, which its DNS has pointed here."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name.removesuffix(".") in self._names or bool(ip_address(name))
        except ValueError:
            return False

    def _is_welcome(self, headers: Headers, host: str) -> bool:
        if (origin := headers.get("origin", "").lower()) == "":
            # An image or a link sends no origin, and some GETs create what they show.
            return headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        return origin in (f"http://{host}", f"https://{host}", *self._origins) or "*" in self._origins
