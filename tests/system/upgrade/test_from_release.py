"""A running HA pair goes from the first release to this code, by the steps of CHANGELOG.md."""

import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime

import pytest

from benchmarks.revisions import install
from controller.lab.control_plane import controller_environment
from controller.lab.errors import LabError
from controller.lab.lab import Lab
from controller.lab.waiting import wait_until
from tests.support.asking import ask
from tests.support.balancing import Balancer, Browser, Web
from tests.support.cloud import Cloud
from tests.support.dhcp import ask_ipv4
from tests.support.pair import Pair
from tests.unit.store.test_released import as_far_as, upgraded

pytestmark = pytest.mark.upgrade
RELEASE = "7972c53"
# The changelog's step for switches that stall, as a lab's do.
SETTINGS = {"gateway_timeout": 5}
KINDS = ("network", "subnet", "port", "router", "floatingip", "security_group", "loadbalancer", "listener")


class Datagrams:
    """Fifty a second from one socket, each with the time, and their echoes. Unlike TCP's, each loss shows."""

    def __init__(self, client, server, port, address=None):
        self._receiver = server.socket(socket.SOCK_DGRAM, port=port)
        self._sender, self._to = client.socket(socket.SOCK_DGRAM), (address or server.ip, port)
        self.sent, self.unanswered, self.sources = 0, set(), set()
        self._stopped, self._thread = threading.Event(), threading.Thread(target=self._run)

    def __enter__(self):
        self._receiver.setblocking(False)
        self._sender.setblocking(False)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()
        with suppress(LabError):
            wait_until(lambda: self._receive() or not self.unanswered, "the last echoes", 5)

    def _run(self):
        while self.sent < 60_000 and not self._stopped.wait(0.02):
            self.unanswered.add(now := datetime.now().time().isoformat())
            self._sender.sendto(now.encode(), self._to)
            self.sent += 1
            self._receive()

    def _receive(self):
        with suppress(BlockingIOError):
            while True:
                sent_at, source = self._receiver.recvfrom(100)
                self.sources.add(source)
                self._receiver.sendto(sent_at, source)
        with suppress(BlockingIOError):
            while True:
                self.unanswered.discard(self._sender.recv(100).decode())


def stored(api):
    return {each["id"]: each for kind in KINDS for each in api.list(kind)}


def lasting(resource):
    """Without what counts writes, or is not stored."""
    return {name: value for name, value in resource.items() if name not in ("updated_at", "revision_number")}


def with_this_code(lab):
    plan = replace(lab.plan, python=sys.executable, environment=controller_environment(SETTINGS))
    plan.save(lab.site.plan)
    return Lab(lab.site.folder)


def test_nothing_is_lost_and_no_packet_is_dropped(root, tmp_path):
    with (
        Lab.up(tmp_path, controllers=2, settings=SETTINGS, clone=install(RELEASE)) as lab,
        (cloud := Cloud(lab)).cleanup,
    ):
        for each in (
            *(c.server for c in lab.controllers.values()),
            *(s.processes for s in lab.shims.values()),
        ):
            cloud.cleanup.callback(lambda log=each.log: print(log.read_text()))
        assert "Not Found" in lab.api.http.get("/ui/").reason_phrase, "this is not the first release"
        public, front, outside = cloud.public(), cloud.network(), cloud.outside
        cloud.subnet(front, "10.0.0.0/24", enable_dhcp=True)
        back = cloud.network("10.0.1.0/24", type="vlan", physnet="physnet1", project_id=front["project_id"])
        cloud.router(front, back, gateway=public)
        # Only connection tracking lets the replies of these two in.
        outward = {"security_groups": [cloud.security_group({"direction": "egress"}).id]}
        client, neighbour = (cloud.guest(front, on=node, dhcp=True, **outward) for node in ("hv3", "hv1"))
        web, db = cloud.guest(front, on="hv2", dhcp=True), cloud.guest(back, on="hv3")
        floating = cloud.floating_ip(public, web)
        servers = [Web(cloud, each, each.ip) for each in (web, db, outside)]
        balancer = Balancer(cloud, front)
        # In HTTP, a reloaded haproxy would ask the client to close.
        balancer.listen(
            80, servers[0], protocol="TCP", timeout_client_data=900_000, timeout_member_data=900_000
        )
        paths = {
            "switched": (client, web, web.ip),
            "routed": (neighbour, db, db.ip),
            "floating IP": (outside, web, floating.ip),
            "source NAT": (client, outside, outside.ip),
        }
        for source, server, address in paths.values():
            assert source.pings(address) and source.udp(server, address=address)
        connections = [Browser(source, address) for source, _, address in paths.values()]
        connections.append(Browser(client, balancer.ip))
        answers = [each.get() for each in connections]
        before = stored(lab.api)

        def still_serves():
            assert ask_ipv4(client.host, client.mac, [1])[0] == client.ip
            assert balancer.answers(neighbour, times=1) == [web.ip]
            assert [each.get() for each in connections] == answers

        with ExitStack() as traffic:
            streams = {
                name: traffic.enter_context(Datagrams(source, server, 6000 + number, address))
                for number, (name, (source, server, address)) in enumerate(paths.items())
            }
            forbidden = traffic.enter_context(Datagrams(web, neighbour, 7000))

            backup = (lab.plan.python, "-m", "controller.cli.main", "db", "backup", str(tmp_path / "old.db"))
            lab.mgmt.run("env", "-C", "/", *backup, "--database", lab.database.url)
            for controller in lab.controllers.values():
                controller.server.signal_server(signal.SIGTERM)
                wait_until(lambda server=controller.server: not server.pids(), "a controller to stop")
            still_serves()

            cloud.lab = lab = with_this_code(lab)
            for name in lab.controllers:
                lab.start(name)
            pair = Pair(cloud)
            cloud.cleanup.callback(pair.close)
            still_serves()

            for name in lab.shims:
                lab.kill(f"{name}-shim")
                lab.start(f"{name}-shim")
            wait_until(lambda: not cloud.baryon("status", "--check", check=False).returncode, "health")
            cloud.converge()
            still_serves()

        for name, each in streams.items():  # pytest shows it if the test fails
            print(name, each.sent, "sent from", each.sources, "and lost at", sorted(each.unanswered))
        assert all(len(each.sources) == 1 and not each.unanswered for each in streams.values())
        assert forbidden.sent and not forbidden.sources
        after = stored(cloud.api)
        for id_, old in before.items():
            assert as_far_as(old := lasting(upgraded(old)), after[id_]) == old
        assert ask(cloud, "diff")["in_step"]
        assert cloud.guest(front, on="hv1", dhcp=True).tcp(db, 81)
        for controller in lab.controllers.values():
            assert "Traceback" not in controller.server.log.read_text()
