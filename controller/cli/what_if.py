"""baryon what-if"""

import json
import re
import sys
from contextlib import redirect_stdout
from io import StringIO
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import urlsplit

import typer

from controller.cli.display import show
from controller.cli.output import AsJson, Exit, fail, print_json

if TYPE_CHECKING:
    from requests import PreparedRequest, Response

# Where a path of Baryon's begins, after whatever a proxy puts before it.
_OURS = re.compile(r"/(load-balancer/v2|v2(\.0)?/lbaas/|v2\.0/)")
_MADE_BY_READING = "/auto-allocated-topology/"
_SIGNING_IN = ("/auth/tokens", "/OS-OAUTH2/token")


def what_if(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    listen: Annotated[
        float,
        typer.Option(min=0, max=30, metavar="SECONDS", help="How long to look for traffic that is flowing."),
    ] = 1,
    as_json: AsJson = False,
) -> None:
    """Say what traffic an `openstack` command would cut off or let in. It changes nothing.

    Exit 1 if something would be lost, 2 if the command would be refused, and 4 if not all could be judged.

    Example: baryon what-if -- openstack router remove subnet main back
    """
    if command[0].rpartition("/")[2] != "openstack" or not command[1:]:
        fail("the command must be one of `openstack`, after `--`.", Exit.WRONG_CALL)
    try:
        from openstackclient import shell
    except ImportError:
        fail("this needs python-openstackclient beside Baryon: install its `client` extra.", Exit.WRONG_CALL)
    interceptor = _Interceptor()
    with redirect_stdout(StringIO()) as shown:
        # Nothing happens, so there would be no end to waiting for it.
        failed = shell.main([word for word in command[1:] if word != "--wait"])
    if interceptor.stopped:
        fail(
            f"the command would also send {interceptor.stopped}, which is not Baryon's to judge.",
            Exit.INCOMPLETE,
        )
    if failed:
        raise typer.Exit(Exit.WRONG_CALL)
    if not interceptor.requests:
        sys.stdout.write(shown.getvalue())
        fail("the command sends no change.", Exit.WRONG_CALL)
    answer = interceptor.judge(listen)
    if as_json:
        print_json(answer)
    else:
        _show(answer)
    raise typer.Exit(Exit.FAILED if answer["lost"] else Exit.INCOMPLETE if answer["unjudged"] else 0)


def _show(answer: Any) -> None:
    for kind, colour in (("lost", "red"), ("gained", "yellow")):
        for item in answer[kind]:
            show((item["text"], colour))
    for sentence in answer["unjudged"]:
        show((sentence, "magenta"))
    if not (answer["lost"] or answer["gained"] or answer["unjudged"]):
        show(("No traffic would be lost or gained.", "green"))


class _Interceptor:
    """Stands beneath the client, so that no setting of the client's gets a write past it."""

    def __init__(self) -> None:
        from requests.adapters import HTTPAdapter

        self.requests: list[dict[str, Any]] = []
        self.stopped = ""
        self._send = HTTPAdapter.send
        HTTPAdapter.send = lambda *given, **options: self._take(*given, **options)  # type: ignore[method-assign]

    def judge(self, listen: float) -> Any:
        reply = self._ask({"requests": self.requests, "listen": listen})
        if not reply.ok:
            fail(reply.json()["NeutronError"]["message"], Exit.WRONG_CALL)
        return reply.json()

    def _take(self, adapter: Any, request: "PreparedRequest", **options: Any) -> "Response":
        url = urlsplit(request.url or "")
        reads = request.method in ("GET", "HEAD") and _MADE_BY_READING not in url.path
        ours = _OURS.search(url.path)
        if url.path.endswith(_SIGNING_IN) or (reads and not (ours and self.requests)):
            return self._send(adapter, request, **options)
        if not ours:
            self.stopped = f"{request.method} {url.path}"
            raise PermissionError("What-if has stopped the command.")
        asked = {"method": request.method, "path": f"{url.path[ours.start() :]}?{url.query}".rstrip("?")}
        asked |= {"body": json.loads(request.body)} if isinstance(request.body, str | bytes) else {}
        self._last = adapter, request, options, url._replace(path=url.path[: ours.start()], query="").geturl()
        reply = self._ask({"requests": [*self.requests, asked], "judge": False})
        if not reply.ok:
            return (
                self._send(adapter, request, **options) if reads and "NoCollection" in reply.text else reply
            )
        *earlier, own = reply.json()["replies"]
        text = json.dumps(own["body"]) if own["body"] else ""
        for each, its_reply in zip(self.requests, earlier, strict=True):
            text = text.replace(_id_in(its_reply), each["makes"]) if "makes" in each else text
        if not reads:
            self.requests.append(
                asked | ({"makes": _id_in(own)} if request.method == "POST" and _id_in(own) else {})
            )
        reply.status_code, reply._content = own["status"], text.encode()
        return reply

    def _ask(self, body: Any) -> "Response":
        adapter, model, options, root = self._last
        request = model.copy()
        request.method, request.url = "POST", f"{root}/baryon/v1/what-if"
        request.headers.pop("If-Match", None)
        request.prepare_body(None, None, json=body)
        request.headers["Content-Type"] = "application/json"
        return self._send(adapter, request, **options)


def _id_in(reply: Any) -> str:
    parts = reply["body"].values() if isinstance(reply["body"], dict) else ()
    return next((each["id"] for each in parts if isinstance(each, dict) and "id" in each), "")
