"""Source-NAT connections outlive their gateway node, and stay with their own instance."""

import socket
from contextlib import closing

import pytest

from benchmarks.connections import Connections
from controller.apps.routing.flows.snat_sync import Mark
from controller.lab.sessions import await_sessions
from controller.lab.waiting import SLOWNESS, wait_until
from tests.support.routing import UPSTREAM, send_datagram, translator

pytestmark = pytest.mark.kernel

TCP, UDP = 60, 12


def test_connections_survive_each_move_whichever_end_speaks_first(cloud):
    network = cloud.network("10.0.0.0/24", port_security_enabled=False)  # so no filter hides a stray packet
    router = cloud.router(network, gateway=cloud.public())
    guests, outside = [cloud.guest(network, on="hv3") for _ in range(3)], cloud.outside
    await_sessions(cloud.lab.nodes.values(), peers=2)
    wait_until(lambda: all(each.udp(outside) for each in guests), "the way out")
    connections = cloud.cleanup.enter_context(
        closing(Connections([each.host for each in guests], outside.host, UPSTREAM))
    )

    def standby_holds(node, count):
        def entries():
            listed = cloud.node(node).ovs.appctl("dpctl/dump-conntrack").splitlines()
            return sum("dport=7000" in each and f"dst={router.ip}" in each for each in listed)

        wait_until(lambda: entries() >= count, f"{node} to hold {count} connections", 20)

    def drain(node, drained):
        cloud.api.update("node", node, drained=drained)
        cloud.converge()

    def after_move_to(node, outside_first):
        wait_until(lambda: guests[0].udp(outside), f"{node} to take over")
        return connections.survivors(outside_first, 15 * SLOWNESS), connections.misdelivered()

    connections.open(TCP, clash_every=2)
    connections.transfer(1 << 22 if SLOWNESS == 1 else 1 << 18)  # more than the standby gets a copy of
    connections.open(UDP, clash_every=2, kind=socket.SOCK_DGRAM)
    assert connections.translated_ports >= (TCP + UDP) // 3
    assert translator(cloud, router) == "hv1"
    standby_holds("hv2", TCP + UDP)
    entries = cloud.node("hv1").ovs.appctl("dpctl/dump-conntrack").splitlines()
    reported = [each for each in entries if "dport=7000" in each and f"mark={Mark.OTHER_PORT:d}" in each]
    assert 0 < len(reported) < TCP + UDP, "those that kept their port need no controller"

    drain("hv1", True)
    assert translator(cloud, router) == "hv2"
    assert after_move_to("hv2", outside_first=True) == (TCP + UDP, 0)

    drain("hv1", False)
    cloud.kill("hv2")
    assert after_move_to("hv1", outside_first=False) == (TCP + UDP, 0)

    # The node comes back with no connection, and none speaks before it takes over.
    cloud.start("hv2")
    await_sessions(cloud.lab.nodes.values(), peers=2)
    standby_holds("hv2", TCP // 3)
    drain("hv1", True)
    assert after_move_to("hv2", outside_first=True) == (TCP + UDP, 0)

    # What belongs to no connection still gets in nowhere.
    assert guests[0].capture().never_sees(send_datagram(outside, router.ip))
