"""A stand-in for Keystone: as much of Identity v3 as Baryon, the stock clients and Tempest call."""

import json
import secrets
import threading
import uuid
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

from controller.lab.waiting import wait_until

DOMAIN = {"id": "default", "name": "Default", "enabled": True}
_IMPLIED_ROLES = {"admin": ("member", "reader"), "member": ("reader",)}


@dataclass(frozen=True)
class Account:
    name: str
    password: str
    project_name: str
    project_id: str
    roles: tuple[str, ...]


class Identity:
    """Serves on loopback inside `with`. `catalog` maps a service's type, such as "network", to its URL."""

    def __init__(self):
        self.catalog = {}
        self.calls = Counter()  # by (verb, path)
        self._accounts, self._tokens, self._projects = {}, {}, {}
        self._port = 0

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}/v3"

    def start(self):
        """After `stop`, it comes back on the same port with the same tokens."""
        self._server = ThreadingHTTPServer(("127.0.0.1", self._port), _Handler)
        self._server.identity, self._port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def account(self, project, role):
        """The user who has this role in the project of this name. Both are made at first use."""
        name, project_id = f"{project}-{role}", self._projects.setdefault(project, uuid.uuid4().hex)
        roles = (role, *_IMPLIED_ROLES.get(role, ()))
        return self._accounts.setdefault(
            name, Account(name, secrets.token_hex(8), project, project_id, roles)
        )

    def environment(self, account):
        """The variables by which a client, or `baryon serve --auth keystone`, signs in."""
        return {
            "OS_AUTH_TYPE": "password",
            "OS_AUTH_URL": self.url,
            "OS_USERNAME": account.name,
            "OS_PASSWORD": account.password,
            "OS_PROJECT_NAME": account.project_name,
            "OS_USER_DOMAIN_NAME": DOMAIN["name"],
            "OS_PROJECT_DOMAIN_NAME": DOMAIN["name"],
        }

    def issue(self, account, seconds=3600, scoped=True, access_rules=None):
        now, token = datetime.now(UTC), secrets.token_urlsafe(32)
        self._tokens[token] = {
            "methods": ["password"],
            "user": {"id": account.name, "name": account.name, "domain": DOMAIN},
            "issued_at": _moment(now),
            "expires_at": _moment(now + timedelta(seconds=seconds)),
        }
        if access_rules is not None:
            self._tokens[token]["application_credential"] = {"access_rules": access_rules}
        if scoped:
            self._tokens[token] |= {
                "project": {"id": account.project_id, "name": account.project_name, "domain": DOMAIN},
                "roles": [{"id": role, "name": role} for role in account.roles],
            }
        return token

    def holder(self, token):
        return self._tokens[token]

    def take_over(self, lab):
        """Restart a lab's controller with Keystone. The lab's own client then is an admin."""
        lab.kill("controller1")
        self.catalog["network"] = url = lab.controllers["controller1"].url
        self.catalog["load-balancer"] = f"{url}/load-balancer"
        lab.plan.environment.update(
            self.environment(self.account("service", "service")), BARYON_AUTH="keystone"
        )
        lab.start("controller1")
        lab.api.http.headers["X-Auth-Token"] = self.issue(self.account("cloud", "admin"), seconds=86_400)
        lab.api.converge()
        wait_until(
            lambda: len(lab.api.list("agent", agent_type="DHCP agent", alive=True)) == len(lab.nodes),
            "the shims",
        )

    def revoke(self, token):
        del self._tokens[token]

    def answer(self, verb, path, headers, body):
        """The status, the JSON and the X-Subject-Token of the reply. A GET's `body` is its query."""
        self.calls[verb, path] += 1
        match verb, path.strip("/").split("/"):
            case "GET", ["" | "v3"]:
                links = [{"rel": "self", "href": self.url}]
                return 200, {"version": {"id": "v3.14", "status": "stable", "links": links}}, None
            case "POST", ["v3", "auth", "tokens"]:
                return self._sign_in(body["auth"]["identity"])
            case _ if not self._valid(headers["X-Auth-Token"]):
                return _error(401)
            case "GET", ["v3", "auth", "tokens"] if (subject := headers["X-Subject-Token"]) in self._tokens:
                restricted = "application_credential" in self._tokens[subject]
                if restricted and not headers["OpenStack-Identity-Access-Rules"]:
                    return _error(404)
                if self._valid(subject) or "allow_expired" in body:
                    return 200, {"token": self._tokens[subject]}, subject
            case "GET", ["v3", "domains"]:
                return 200, {"domains": [DOMAIN]}, None
            case "POST", ["v3", "projects"]:
                return 201, {"project": body["project"] | {"id": uuid.uuid4().hex}}, None
            case "DELETE", ["v3", "projects", _]:
                return 204, None, None
        return _error(404)

    def _valid(self, token):
        return token in self._tokens and self._tokens[token]["expires_at"] > _moment(datetime.now(UTC))

    def _account_of(self, proof):
        if "token" in proof:
            token = proof["token"]["id"]
            return self._accounts[self.holder(token)["user"]["id"]] if self._valid(token) else None
        user = proof["password"]["user"]
        account = self._accounts.get(user.get("name") or user.get("id"))
        return account if account and account.password == user["password"] else None

    def _sign_in(self, proof):
        if (account := self._account_of(proof)) is None:
            return _error(401)
        catalog = [
            {
                "type": kind,
                "name": kind,
                "endpoints": [
                    {"interface": interface, "region": "RegionOne", "region_id": "RegionOne", "url": url}
                    for interface in ("public", "internal", "admin")
                ],
            }
            for kind, url in ({"identity": self.url} | self.catalog).items()
        ]
        token = self.issue(account)
        return 201, {"token": self._tokens[token] | {"catalog": catalog}}, token


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        path, _, query = self.path.partition("?")
        body = body or dict(parse_qsl(query))
        status, reply, token = self.server.identity.answer(self.command, path, self.headers, body)
        content = json.dumps(reply).encode() if reply else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if token:
            self.send_header("X-Subject-Token", token)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


def _moment(time):
    return time.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _error(status):
    return status, {"error": {"code": status, "message": "Refused by the Identity stand-in."}}, None
