"""Source-NAT connections outlive their gateway node, and stay with their own instance."""

import re
import socket
from contextlib import closing

import pytest

from benchmarks.connections import Connections
from controller.apps.routing.flows.snat_sync import RECEIVE, Kind, Mark
from controller.lab.openvswitch import Datapath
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
    if cloud.lab.plan.datapath == Datapath.SYSTEM:  # under emulation, a failover outlasts the usual 30 s
        for name in "hv1", "hv2":
            cloud.node(name).netns.sysctl({"netfilter/nf_conntrack_udp_timeout": int(30 * SLOWNESS)})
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


def test_connections_survive_a_move_though_the_standby_missed_their_syn_ack(cloud):
    network = cloud.network("10.0.0.0/24")
    router = cloud.router(network, gateway=cloud.public())
    guest, outside, standby = cloud.guest(network, on="hv3"), cloud.outside, cloud.node("hv2").ovs
    await_sessions(cloud.lab.nodes.values(), peers=2)
    wait_until(lambda: guest.udp(outside), "the way out")
    assert translator(cloud, router) == "hv1"
    losing = f"table={RECEIVE.number},dl_dst={Kind.INBOUND.to_bytes(6).hex(':')},tcp,tcp_flags=+syn"
    standby.ofctl("add-flow", "br-int", f"cookie=7,priority=65000,{losing},actions=drop")
    cloud.cleanup.callback(standby.ofctl, "del-flows", "br-int", "cookie=7/-1")
    standby.appctl("revalidator/purge")

    def lasting(port):
        listed = standby.appctl("dpctl/dump-conntrack", "-s").splitlines()
        ours = [each for each in listed if f"dport={port})" in each and f"dst={router.ip}," in each]
        return sum(int(re.search(r"timeout=(\d+)", each)[1]) > 3600 for each in ours)

    with closing(Connections([guest.host], outside.host, UPSTREAM, port=7001)) as brief:
        brief.open(3, clash_every=1)
    quiet = cloud.cleanup.enter_context(closing(Connections([guest.host], outside.host, UPSTREAM)))
    quiet.open(3, clash_every=1)
    wait_until(lambda: (lasting(7000), lasting(7001)) == (3, 0), "hv2 to keep the open connections alone")

    cloud.api.update("node", "hv1", drained=True)
    cloud.converge()
    wait_until(lambda: guest.udp(outside), "hv2 to take over")
    assert quiet.survivors(outside_first=True) == 3
