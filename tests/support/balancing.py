"""Load balancers, and web servers to put behind them."""

import re
import socket
import socketserver
import threading
from contextlib import suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler

from controller.lab.errors import LabError
from controller.lab.waiting import wait_until
from controller.lab.web import fetch
from node_shim.daemon import run
from node_shim.daemons.haproxy import Haproxy, User

_RESYNC_FINISHED = 0b11
QUICK_MONITOR = {"type": "HTTP", "delay": 1, "timeout": 2, "max_retries": 1, "max_retries_down": 2}


class _Pages(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        web = self.server.web
        web.requests[self.path] = self.headers
        self.send_response(web.health if self.path.startswith("/health") else 200)
        if self.path == "/login":
            self.send_header("Set-Cookie", f"session={'x' * 80}{web.name}")
        self.send_header("Content-Length", str(len(web.name)))
        self.end_headers()
        self.wfile.write(web.name.encode())

    def log_message(self, *_):
        pass


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def handle_error(self, *_):
        """A health check hangs up without a word."""


class Web:
    """Answers every GET with its name, and `/health` with the status in `health`."""

    def __init__(self, cloud, guest, name, port=80, tls=None, address=None):
        self.name, self.health, self.requests = name, 200, {}
        self.guest, self.address, self.port, self._tls = guest, address or guest.ip, port, tls
        self.start()
        cloud.cleanup.callback(self.stop)

    def start(self):
        family = socket.AF_INET6 if ":" in self.address else socket.AF_INET
        with self.guest.host.entered():
            self._server = type("Server", (_Server,), {"address_family": family})(
                (self.address, self.port), _Pages
            )
        self._server.web = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def as_member(self, **fields):
        return {"name": self.name, "address": self.address, "protocol_port": self.port} | fields


class Balancer:
    """Each change has taken effect when its call returns."""

    def __init__(self, cloud, network, **fields):
        self._cloud, self._api = cloud, cloud.api
        created = self._api.create(
            "loadbalancer", vip_network_id=network.id, project_id=network["project_id"], **fields
        )
        self.id, self.ip, self.port_id = created["id"], created["vip_address"], created["vip_port_id"]
        self.settle()

    def listen(self, port, *members, protocol="HTTP", pool=(), monitor=None, **fields):
        """A listener with a pool of its own. A member is a Web, or the fields of one."""
        members = [each.as_member() if isinstance(each, Web) else each for each in members]
        defaults = {"protocol": protocol, "lb_algorithm": "ROUND_ROBIN"}
        fields["default_pool"] = defaults | dict(pool) | {"members": members, "healthmonitor": monitor}
        listener = self._api.create(
            "listener", loadbalancer_id=self.id, protocol=protocol, protocol_port=port, **fields
        )
        self.settle()
        return listener

    def update(self, kind, id_, **fields):
        self._api.update(kind, id_, **fields)
        self.settle()

    def set_members(self, listener, *members):
        self._api.call("PUT", f"/v2/lbaas/pools/{listener['default_pool_id']}/members", {"members": members})
        self.settle()

    def settle(self):
        wait_until(lambda: self.tree()["provisioning_status"] == "ACTIVE", "the load balancer to be ACTIVE")
        self._cloud.converge()

    def tree(self):
        return self._api.call("GET", f"/v2/lbaas/loadbalancers/{self.id}/status")["statuses"]["loadbalancer"]

    def health(self):
        """The operating status of the load balancer, its first listener and pool, and their members."""
        tree = self.tree()
        pool = tree["listeners"][0]["pools"][0]
        parts = {"balancer": tree, "listener": tree["listeners"][0], "pool": pool}
        parts |= {member["name"]: member for member in pool["members"]}
        return {name: part["operating_status"] for name, part in parts.items()}

    def becomes(self, **statuses):
        with suppress(LabError):
            wait_until(lambda: statuses.items() <= self.health().items(), "the statuses")
        return statuses.items() <= self.health().items()

    def stats(self):
        return self._api.call("GET", f"/v2/lbaas/loadbalancers/{self.id}/stats")["stats"]

    @property
    def node(self):
        return self._api.get("port", self.port_id)["binding:host_id"]

    def hands_over_sessions(self):
        """A first haproxy listens for a few seconds for another's tables, and hands on none meanwhile."""
        folder = self._cloud.lab.site.shim_state(self.node) / "namespaces" / self.port_id
        haproxy = Haproxy(folder / "haproxy", run, User.BALANCER, folder.parents[1])
        flags = re.search(r"flags=(0x\w+)", haproxy.ask("show peers"))[1]
        return int(flags, 16) & _RESYNC_FINISHED == _RESYNC_FINISHED

    def answers(self, client, port=80, times=6, address=None):
        """Who answered each of several connections, sorted."""
        address = address or self.ip
        return sorted(fetch(client.host, address, port) or "nobody" for _ in range(times))


class Browser:
    """One connection, which is never opened again."""

    def __init__(self, client, address, port=80, tls=None, name=None):
        self._connection = HTTPConnection(address, port)
        self._connection.auto_open = False
        connection = client.socket(socket.SOCK_STREAM)
        connection.settimeout(10)
        connection.connect((address, port))
        self._connection.sock = self.socket = (
            tls.wrap_socket(connection, server_hostname=name) if tls else connection
        )

    def get(self, path="/", **headers):
        self._connection.request("GET", path, headers=headers)
        self.reply = reply = self._connection.getresponse()
        self.cookie = reply.getheader("Set-Cookie", "").partition(";")[0]
        return reply.read().decode()
