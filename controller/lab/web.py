"""A web server in a guest, and a client for it."""

from contextlib import closing
from http.client import HTTPConnection, HTTPException

from controller.lab.host import Host


def serve_own_name(host: Host) -> None:
    """Answer on port 80 with the host's name, for as long as the host lives."""
    pages = host.folder / "www"
    pages.mkdir(exist_ok=True)
    (pages / "index.html").write_text(f"{host.name}\n")
    # The module's own entry point would first wait for a name server, to learn the host's full name.
    script = (
        "import functools, http.server, socketserver, sys\n"
        "pages = functools.partial(http.server.SimpleHTTPRequestHandler, directory=sys.argv[1])\n"
        "socketserver.ThreadingTCPServer(('', 80), pages).serve_forever()"
    )
    command = host.command(host.plan.python, "-c", script, str(pages))
    (host.processes / "web").start(command, {}, lambda: fetch(host, "127.0.0.1"))


def fetch(host: Host, address: str, port: int = 80) -> str | None:
    """The front page as `host` gets it, or None if it does not."""
    with closing(HTTPConnection(address, port, timeout=2)) as connection:
        try:
            with host.entered():
                connection.request("GET", "/")
            reply = connection.getresponse()
            return reply.read().decode().strip() if reply.status == 200 else None
        except (OSError, HTTPException):
            return None
