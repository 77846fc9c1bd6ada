"""Gateways fail over on the word of their peers, and two never answer for one address."""

import json
import socket
from functools import partial

import pytest

from controller.lab.errors import LabError
from controller.lab.plan import MANAGEMENT, UNDERLAY
from controller.lab.sessions import sessions
from controller.lab.waiting import wait_until
from controller.lab.wires import socket_name
from tests.support.asking import ask, mistakes, trace
from tests.support.balancing import Balancer
from tests.support.routing import FAR, UPSTREAM


class Site:
    """A router on hv1, with source NAT, a forwarded port, and a floating IP that its gateway serves."""

    def __init__(self, cloud):
        self.cloud, self.public, network = cloud, cloud.public(), cloud.network("10.0.0.0/24")
        self.network = network
        self.router = cloud.router(network, gateway=self.public)
        self.guest = cloud.guest(network, "10.0.0.5", on="hv3")
        self.holder = cloud.guest(
            network, "10.0.0.6", on="hv3", allowed_address_pairs=[{"ip_address": "10.0.0.6"}]
        )
        self.floating, self.shared = (
            cloud.floating_ip(self.public, self.holder),
            cloud.floating_ip(self.public),
        )
        cloud.forward(self.shared, "tcp", 80, self.guest, 80)
        self.outside = cloud.outside
        cloud.await_gateways()

    @property
    def states(self):
        agents = self.cloud.api.call("GET", f"/v2.0/routers/{self.router.id}/l3-agents")["agents"]
        return [(agent["host"], agent["ha_state"]) for agent in agents]

    def moves_to(self, node):
        wait_until(lambda: self.states[0] == (node, "active"), f"the router to move to {node}")
        self.works()

    def works(self):
        wait_until(lambda: self.guest.udp(self.outside) == self.router.ip, "source NAT")
        wait_until(lambda: self.outside.pings(self.floating.ip), "the floating IP")
        wait_until(lambda: self.outside.tcp(self.guest, address=self.shared.ip), "the forwarded port")

    def answers(self, node):
        """For how many of the router's addresses the node answers ARP."""
        addresses = (self.router.ip, self.floating.ip, self.shared.ip)
        with self.cloud.capture("public", at=node) as wire:
            self.outside.forget_neighbours()
            for address in addresses:
                self.outside.pings(address)
            return sum(not wire.never_sees(_arp(2, address)) for address in addresses)


def _arp(operation, sender):
    wanted = (b"\x08\x06", operation, socket.inet_aton(sender))
    return lambda frame: (frame[12:14], frame[21], frame[28:32]) == wanted


def _announces(address):
    return lambda frame: (
        frame[12:14] == b"\x08\x06" and frame[28:32] == frame[38:42] == socket.inet_aton(address)
    )


def _heartbeats(cloud, node):
    return "count_heartbeats" in str(ask(cloud, "flows", node=node, table="classify", used=True))


def test_a_dead_gateway_hands_over_and_takes_nothing_back(cloud):
    cloud.await_gateways()  # before any router, so that the first is watched
    site = Site(cloud)
    [agent] = cloud.api.list("agent", agent_type="L3 agent", host="hv1")
    cloud.api.call("POST", f"/v2.0/agents/{agent['id']}/l3-routers", {"router_id": site.router.id})
    site.works()
    assert site.states == [("hv1", "active"), ("hv2", "standby")]
    wait_until(lambda: _heartbeats(cloud, "hv1"), "BFD's packets to be counted apart from drops")

    with cloud.capture("public", at="hv2") as wire:
        cloud.kill("hv1")
        site.moves_to("hv2")
        for address in (site.router.ip, site.floating.ip, site.shared.ip):
            wire.wait_for(_announces(address))
    with pytest.raises(LabError, match="hv1 is down"):
        cloud.api.call("POST", f"/v2.0/agents/{agent['id']}/l3-routers", {"router_id": site.router.id})

    cloud.start("hv1")
    cloud.await_gateways()
    tables = cloud.tables()
    cloud.kill("controller1")
    cloud.start("controller1")
    assert site.states == [("hv2", "active"), ("hv1", "standby")]
    assert cloud.tables() == tables

    cloud.cut("hv2", UNDERLAY)
    site.moves_to("hv1")


def test_a_gateway_outlasts_its_controller_and_falls_silent_without_its_peers(cloud):
    site = Site(cloud)
    site.works()
    cloud.cut("hv1", MANAGEMENT)
    wait_until(lambda: not cloud.api.get("node", "hv1")["alive"], "the controller to give hv1 up")
    assert site.states[0] == ("hv1", "active")
    assert (site.answers("hv1"), site.answers("hv2")) == (3, 0)

    cloud.cut("hv1", UNDERLAY)
    site.moves_to("hv2")
    wait_until(lambda: not site.answers("hv1"), "hv1 to miss its peers too")
    assert (site.answers("hv1"), site.answers("hv2")) == (0, 3)

    # Its flows are still the old ones, so the underlay alone must not give it its voice back.
    wait_until(
        lambda: len(sessions(cloud.node("hv2"))) == len(sessions(cloud.node("hv3"))) == 1,
        "hv1 to be shut out",
    )
    cloud.mend("hv1", UNDERLAY)
    assert site.answers("hv1") == 0

    cloud.mend("hv1", MANAGEMENT)
    cloud.await_gateways()
    assert (site.answers("hv1"), site.answers("hv2")) == (0, 3)


def test_the_survivor_takes_over_until_its_peers_are_back(cloud):
    site = Site(cloud)
    cloud.kill("hv3")
    cloud.kill("hv1")
    wait_until(lambda: site.states[0] == ("hv2", "active"), "the router to move")
    wait_until(lambda: site.outside.pings(site.router.ip), "the survivor to answer")

    cloud.start("hv3")
    cloud.start("hv1")
    cloud.await_gateways()
    assert site.states[0] == ("hv2", "active")

    cloud.cut("hv2", MANAGEMENT)
    cloud.cut("hv2", UNDERLAY)
    site.moves_to("hv1")
    assert site.answers("hv2") == 0


def test_a_trace_shows_the_fence_and_the_cut_underlay(cloud):
    public, network = cloud.public(), cloud.network("10.0.0.0/24")
    cloud.api.update("node", "hv2", bridge_mappings=[])  # so that the router has nowhere to go
    cloud.router(network, gateway=public)
    guest = cloud.guest(network, on="hv1", name="web")
    far = cloud.guest(network, on="hv3", name="db")
    cloud.await_gateways()
    wait_until(lambda: trace(cloud, "db", "web")["delivered"], "the controller to hear of the sessions")
    assert guest.pings("203.0.113.1")
    assert trace(cloud, "web", "203.0.113.1")["delivered"]

    cloud.cut("hv1", UNDERLAY)
    wait_until(lambda: trace(cloud, "web", "203.0.113.1")["reason"] == "fenced", "the fence to close")
    assert not guest.pings("203.0.113.1")
    wait_until(lambda: trace(cloud, "db", "web")["reason"] == "underlay", "the trace to blame the underlay")
    assert "no BFD between hv1 (198.19.0.1) and hv3 (198.19.0.3)" in str(ask(cloud, "overview")["mistakes"])
    assert not far.pings(guest.ip)

    cloud.mend("hv1", UNDERLAY)
    wait_until(lambda: not mistakes(cloud), "the status to be clean")
    wait_until(lambda: guest.pings("203.0.113.1"), "the fence to open")


def test_routers_leave_a_node_that_has_lost_its_uplink_but_stay_if_all_have(cloud):
    site = Site(cloud)
    site.works()
    guest, wires = site.guest.port["id"], cloud.lab.wires.netns

    def says(words):
        wait_until(lambda: words in str(ask(cloud, "overview")["mistakes"]), f"the status to say '{words}'")

    near = cloud.guest(site.network, on="hv1")
    to_near = cloud.floating_ip(site.public, near)

    cloud.cut("hv1", "public")
    site.moves_to("hv2")
    wait_until(lambda: near.udp(site.outside) == to_near.ip, "the floating IP to leave its guest's node")
    says("hv1: every link of br-ex is down")
    assert trace(cloud, guest, FAR)["delivered"]

    cloud.cut("hv2", "public")
    says("hv2: every link of br-ex is down")
    assert trace(cloud, guest, FAR)["reason"] == "uplink"
    assert site.states[0] == ("hv2", "active")
    cloud.mend("hv2", "public")
    cloud.mend("hv1", "public")
    wait_until(lambda: not mistakes(cloud), "the status to be clean")
    site.works()

    # The link is up, and the switch beyond it forwards nothing.
    [(active, _), (standby, _)] = site.states
    plug_in = partial(wires.ip, f"link set dev {socket_name(cloud.node(active), 'public')} master public")
    cloud.cleanup.callback(plug_in)
    wires.ip(f"link set dev {socket_name(cloud.node(active), 'public')} nomaster")
    site.moves_to(standby)
    says(f"{active} gets no answer from the upstream router {UPSTREAM}")
    plug_in()
    wait_until(lambda: not mistakes(cloud), "the status to be clean")

    outside = cloud.lab.outside.netns
    cloud.cleanup.callback(outside.sysctl, {"ipv4/conf/eth0/arp_ignore": 0})
    outside.sysctl({"ipv4/conf/eth0/arp_ignore": 8})
    says(f"{UPSTREAM} answers no gateway node")
    assert trace(cloud, guest, FAR)["reason"] == "upstream"
    outside.sysctl({"ipv4/conf/eth0/arp_ignore": 0})
    wait_until(lambda: not mistakes(cloud), "the status to be clean")
    assert site.states[0] == (standby, "active")


def test_a_drained_node_runs_nothing_and_rebalancing_gives_it_its_share(cloud):
    public, network = cloud.public(), cloud.network()
    cloud.subnet(network, "10.0.1.0/24", enable_dhcp=True)
    routers = [cloud.router(network, gateway=public), *(cloud.router(gateway=public) for _ in range(3))]
    for _ in range(2):
        Balancer(cloud, network)
    guest = cloud.guest(network, on="hv3")

    def hosts():
        cloud.converge()
        gateways = (
            cloud.api.call("GET", f"/v2.0/routers/{each.id}/l3-agents")["agents"][0] for each in routers
        )
        served = (cloud.api.list("port", device_owner=f"network:{kind}") for kind in ("dhcp", "loadbalancer"))
        assert guest.udp(cloud.outside) == routers[0].ip
        return [
            sorted(agent["host"] for agent in gateways),
            *(sorted(port["binding:host_id"] for port in ports) for ports in served),
        ]

    def rebalance():
        moves = json.loads(cloud.baryon("rebalance", "--json").stdout)["moves"]
        return [(move["kind"], move["source"], move["target"]) for move in moves]

    even = [["hv1", "hv1", "hv2", "hv2"], ["hv1", "hv2"], ["hv1", "hv2"]]
    assert hosts() == even
    assert json.loads(cloud.baryon("node", "set", "hv1", "--drain", "--json").stdout)["drained"]
    assert hosts() == [["hv2"] * 4, ["hv2"] * 2, ["hv2"] * 2]
    assert cloud.api.call("POST", "/baryon/v1/rebalance")["moves"] == []

    cloud.baryon("node", "set", "hv1", "--no-drain")
    assert hosts() == [["hv2"] * 4, ["hv1", "hv2"], ["hv2"] * 2]
    assert rebalance() == [("router", "hv2", "hv1")] * 2 + [("loadbalancer", "hv2", "hv1")]
    assert hosts() == even
