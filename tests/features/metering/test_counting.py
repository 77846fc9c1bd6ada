"""A known number of real packets is sent, and that number is read."""

import re
import socket
from collections import Counter

import pytest
from prometheus_client.parser import text_string_to_metric_families

from controller.lab.lab import Lab
from controller.lab.waiting import PATIENCE, wait_until
from tests.support.asking import trace
from tests.support.cloud import Cloud
from tests.support.pair import Pair
from tests.support.routing import FAR, UPSTREAM, UPSTREAM6, add_address, add_route, translator

SIZE = 200


class Books:
    """What each label must show."""

    def __init__(self, cloud):
        self.cloud, self.due, self._seen = cloud, Counter(), Counter()

    def label(self, name, *rules, **fields):
        label = self.cloud.create("metering_label", name=name, **fields)
        for each in rules:
            self.rule(label, each)
        return label

    def rule(self, label, fields):
        rule = self.cloud.create("metering_label_rule", metering_label_id=label.id, **fields)
        self.cloud.converge()
        return rule

    def exchange(self, client, server, address, times, counted_by=""):
        """So many datagrams go out, and one answer comes back. `counted_by` has LABEL/DIRECTION."""
        anywhere, headers = ("::", 48) if ":" in address else ("0.0.0.0", 28)
        with (
            server.socket(socket.SOCK_DGRAM, address, 5000) as far,
            client.socket(socket.SOCK_DGRAM, anywhere) as near,
        ):
            for each in (far, near):
                each.settimeout(PATIENCE)
            for _ in range(times):
                near.sendto(bytes(SIZE - headers), (address, 5000))
                message, sender = far.recvfrom(SIZE)
            far.sendto(message, sender)
            near.recv(SIZE)
        self.due.update({each: times if each.endswith("egress") else 1 for each in counted_by.split()})

    def balance(self):
        wait_until(lambda: self._in_api() == self.due, f"the totals {self.due}")
        wait_until(lambda: self._in_metrics() == self.due, "the same in /metrics")

    def _in_api(self):
        shown = Counter()
        for label in self.cloud.api.list("metering_label"):
            for direction in ("ingress", "egress"):
                shown[f"{label['name']}/{direction}"] = packets = label[f"{direction}_packets"]
                assert label[f"{direction}_bytes"] == packets * SIZE
        assert self._seen <= shown <= self.due
        self._seen = shown
        return shown

    def _in_metrics(self):
        families = text_string_to_metric_families(self.cloud.api.http.get("/metrics").text)
        samples = next(each.samples for each in families if each.name == "baryon_metering_packets")
        return Counter({"{name}/{direction}".format(**each.labels): each.value for each in samples})


@pytest.fixture
def pair(root, tmp_path):
    # A switch that waits for a core must not lose its routers.
    settings = {"metering_interval": 0.2, "gateway_timeout": 1.2}
    with Lab.up(tmp_path, controllers=2, settings=settings) as lab:
        pair = Pair(Cloud(lab))
        yield pair
        pair.cloud.cleanup.close()
        pair.close()
        assert not any("Traceback" in each.server.log.read_text() for each in lab.controllers.values())


def test_totals_are_exact_through_changes_restarts_and_failovers(pair):
    cloud, outside = pair.cloud, pair.cloud.outside
    public = cloud.public("203.0.113.0/24", "2001:db8:ff::/64")
    red, inner = (
        cloud.network(*cidrs, project_id="red") for cidrs in (("10.0.0.0/24", "fd00:a::/64"), ["10.0.1.0/24"])
    )
    blue = cloud.network("10.0.0.0/24", project_id="blue")
    router, _ = cloud.router(red, inner, gateway=public), cloud.router(blue, gateway=public)
    web, db = cloud.guest(red, "10.0.0.5", "fd00:a::5", on="hv3", name="web"), cloud.guest(inner, on="hv2")
    stranger, floating = cloud.guest(blue, "10.0.0.5", on="hv3"), cloud.floating_ip(public, db)
    add_route(
        cloud, outside, "fd00:a::/64", router["external_gateway_info"]["external_fixed_ips"][1]["ip_address"]
    )
    add_address(cloud, outside, f"{FAR}/32")
    for guest, address in ((web, UPSTREAM), (web, UPSTREAM6), (db, UPSTREAM), (stranger, UPSTREAM)):
        assert guest.pings(address)  # next hops are known before anything is counted
    books = Books(cloud)
    both_ways = [{"direction": way, "remote_ip_prefix": "0.0.0.0/0"} for way in ("ingress", "egress")]
    labels = [
        books.label("red", *both_ways, project_id="red"),
        books.label("all", both_ways[1], shared=True),
        books.label("six", {"direction": "egress", "source_ip_prefix": "fd00:a::/64"}, project_id="red"),
        near := books.label(
            "near",
            {"direction": "ingress", "remote_ip_prefix": "10.0.0.0/24"},
            {"direction": "egress", "source_ip_prefix": "10.0.0.0/24", "destination_ip_prefix": "0.0.0.0/0"},
            project_id="red",
        ),
    ]
    far = books.rule(near, {"direction": "egress", "destination_ip_prefix": f"{FAR}/32", "excluded": True})
    usual = "red/ingress red/egress all/egress"
    from_web = f"{usual} near/ingress near/egress"

    # By source NAT on one node, by a floating IP on another, and never between a router's own subnets.
    assert translator(cloud, router) != translator(cloud, floating)
    books.exchange(web, db, db.ip, 4)
    books.exchange(web, outside, UPSTREAM, 20, from_web)
    books.exchange(db, outside, UPSTREAM, 30, usual)
    books.exchange(web, outside, FAR, 7, f"{usual} near/ingress")
    books.exchange(web, outside, UPSTREAM6, 5, "six/egress")
    books.exchange(stranger, outside, UPSTREAM, 11, "all/egress")
    books.balance()
    steps = [step["text"] for step in trace(cloud, "web", FAR)["request"] if "counts" in step["text"]]
    assert sorted(steps) == ["metering label all counts it", "metering label red counts it"]

    cloud.delete(far)
    books.exchange(web, outside, FAR, 3, from_web)
    books.balance()

    assert "baryon_metering" not in pair.apis[pair.standby].http.get("/metrics").text

    # A floating IP's caller leaves by its router, and comes in by the callee's.
    assert stranger.udp(db, address=floating.ip, size=SIZE - 28)
    books.due.update(["all/egress", "red/ingress", "red/egress", "all/egress"])
    books.balance()

    # What passes while no controller runs is counted once, by the next leader.
    with pair.leader_killed():
        books.exchange(web, outside, UPSTREAM, 9, from_web)
        pair.use(pair.standby)
        books.balance()
    pair.settle()

    # The gateway moves, and the switch comes back with its counters at zero.
    cloud.await_gateways()
    gateway = translator(cloud, router)
    cloud.kill(f"{gateway}-ovs")
    wait_until(lambda: "nat(src=" + router.ip in str(cloud.flows("hv2")), "the router to move")
    cloud.start(f"{gateway}-ovs")
    cloud.kill("hv2-ovs")
    cloud.start("hv2-ovs")
    cloud.await_gateways()
    books.exchange(db, outside, UPSTREAM, 90, usual)
    books.exchange(web, outside, UPSTREAM, 6, from_web)
    books.balance()

    # A node that has stopped routing can still be read.
    cloud.unplug(web, stranger)
    assert "resubmit(,185)" not in str(cloud.flows("hv3")) and "table=187" in str(cloud.flows("hv3"))
    cloud.delete(*labels)
    assert not re.search("table=18[567]", str(cloud.tables()))
