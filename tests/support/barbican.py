"""Barbican beside the Identity stand-in: the real one if a Python that has it is given, else a stand-in."""

import base64
import json
import subprocess
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from controller.lab.loopback import spare_port
from controller.lab.waiting import wait_until
from tests.support.identity import DOMAIN

_SERVE = """
import sys, wsgiref.simple_server as simple
folder, port = sys.argv[1:]
del sys.argv[1:]
from paste import deploy
app = deploy.loadapp(f"config:{sys.prefix}/etc/barbican/barbican-api-paste.ini")
simple.make_server("127.0.0.1", int(port), app).serve_forever()
"""
_SETTINGS = """
[DEFAULT]
host_href = {url}
db_auto_create = true
[database]
connection = sqlite:///{folder}/barbican.db
[simple_crypto_plugin]
kek = {kek}
[keystone_authtoken]
www_authenticate_uri = {identity}
auth_url = {identity}
auth_type = password
username = {account.name}
password = {account.password}
project_name = {account.project_name}
user_domain_name = {domain}
project_domain_name = {domain}
"""


@contextmanager
def barbican(controller, identity, folder, python=None):
    """It listens on the loopback of a lab's controller, and is in the catalog."""
    with _real(controller, identity, folder, python) if python else _stand_in(controller, identity) as url:
        identity.catalog["key-manager"] = url
        yield Secrets(controller, url)


class Secrets:
    def __init__(self, controller, url):
        self._controller, self._url = controller, url

    def call(self, token, verb, path, body=None):
        with self._controller.entered(), httpx.Client(trust_env=False, verify=False, timeout=60) as http:
            reply = http.request(verb, f"{self._url}/v1/{path}", json=body, headers={"X-Auth-Token": token})
        return reply.raise_for_status().json()

    def store(self, token, payload):
        """Its reference."""
        body = {
            "payload": base64.b64encode(payload).decode(),
            "payload_content_type": "application/octet-stream",
            "payload_content_encoding": "base64",
        }
        return self.call(token, "POST", "secrets", body)["secret_ref"]

    def contain(self, token, **payloads):
        refs = [{"name": name, "secret_ref": self.store(token, each)} for name, each in payloads.items()]
        return self.call(token, "POST", "containers", {"type": "certificate", "secret_refs": refs})[
            "container_ref"
        ]


@contextmanager
def _real(controller, identity, folder, python):
    port, home = spare_port(), Path(folder, ".barbican")
    url = f"http://127.0.0.1:{port}"
    home.mkdir()
    (home / "barbican.conf").write_text(
        _SETTINGS.format(
            url=url,
            folder=home,
            kek=base64.urlsafe_b64encode(uuid.uuid4().bytes * 2).decode(),
            identity=identity.url,
            account=identity.account("barbican", "service"),
            domain=DOMAIN["name"],
        )
    )
    log, command = home / "log", controller.command(python, "-c", _SERVE, str(home), str(port))
    environment = controller.environment() | {"HOME": str(folder), "no_proxy": "*"}

    def answers():
        assert server.poll() is None, log.read_text()
        try:
            with controller.entered():
                return httpx.get(url, trust_env=False, verify=False)
        except httpx.TransportError:
            return None

    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, stderr=file, env=environment) as server,
    ):
        try:
            wait_until(answers, "Barbican to answer", 180)
            yield url
        finally:
            server.kill()


@contextmanager
def _stand_in(controller, identity):
    with controller.entered():
        server = ThreadingHTTPServer(("127.0.0.1", 0), _StandIn)
    server.identity, server.held, server.url = identity, {}, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    with server:
        try:
            yield server.url
        finally:
            server.shutdown()


class _StandIn(BaseHTTPRequestHandler):
    """A project may do anything with its own, and a user in the ACL may read."""

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        status, reply = self._answer(self.server.identity.holder(self.headers["X-Auth-Token"]), body)
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_GET  # noqa: N815

    def _answer(self, caller, body):
        held, (collection, *rest) = self.server.held, self.path.split("/")[2:]
        if self.command == "POST":
            acl = {"read": {"project-access": True}}
            held[id_ := str(uuid.uuid4())] = body | {"project": caller["project"]["id"], "acl": acl}
            return 201, {f"{collection[:-1]}_ref": f"{self.server.url}/v1/{collection}/{id_}"}
        if not (item := held.get(rest[0])):
            return 404, {}
        reads = rest[1:] != ["acl"] and caller["user"]["id"] in item["acl"]["read"].get("users", ())
        if not (reads or caller["project"]["id"] == item["project"]):
            return 403, {}
        match rest[1:]:
            case ["acl"]:
                item["acl"] = body or item["acl"]
                return 200, item["acl"]
            case ["payload"]:
                return 200, base64.b64decode(item["payload"])
        kinds = {"default": item.get("payload_content_type")}
        return 200, {"content_types": kinds, "secret_refs": item.get("secret_refs")}

    def log_message(self, *_):
        pass
