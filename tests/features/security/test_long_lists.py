"""No list is cut to fit an OpenFlow message, and no flood outgrows what a switch does for one packet."""

import re
from collections import Counter

import pytest

from controller.apps.switching.flows import crowding
from controller.lab.frames import BROADCAST
from controller.lab.waiting import wait_until
from controller.model.reports import Interface
from controller.pipeline.values import TCP, UDP
from tests.features.firewall.support import allow, deny, firewall
from tests.features.security.packets import arrivals, end, opening
from tests.support.asking import trace
from tests.support.rig import Rig

SSH = {"direction": "ingress", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22}


@pytest.fixture
def rig(open_vswitch, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), nodes=1, default_quota=-1) as rig:
        yield rig


def test_more_conjunctions_than_a_message_holds_all_work(sandbox):
    """They share a rule's flow, and a port's."""
    cloud, network = sandbox, sandbox.network("10.0.0.0/24")
    friend, stranger = cloud.guest(network), cloud.guest(network)
    remotes = [cloud.create("address_group", addresses=[f"192.0.2.{n}/32"]) for n in range(98)]
    groups = [cloud.create("security_group").id for _ in range(41)]
    for group in groups:
        rules = [SSH | {"security_group_id": group, "remote_address_group_id": each.id} for each in remotes]
        cloud.api.create_many("security_group_rule", rules)
    office = cloud.create("address_group", addresses=[f"{friend.ip}/32"])
    newest = cloud.security_group(SSH | {"remote_address_group_id": office.id})
    crowded = cloud.guest(network, security_groups=[*groups, newest.id])
    plain = cloud.guest(network, security_groups=[newest.id])

    def check():
        for server in (crowded, plain):
            for client, allowed in ((friend, {22}), (stranger, set())):
                frames = {port: opening(end(client), end(server), TCP, 4000, port) for port in (22, 23)}
                assert arrivals(client, server, frames) == allowed

    check()
    assert trace(cloud, friend.port.id, crowded.port.id, "tcp/22")["delivered"]
    assert trace(cloud, stranger.port.id, plain.port.id, "tcp/22")["reason"] == "no_ingress_rule"
    cloud.baryon("diff", "hv1")
    cloud.update(crowded.port, security_groups=[newest.id])
    check()
    assert not [flow for flow in cloud.flows("hv1") if "metadata=" in flow]


def plug_all(rig, ports):
    words = []
    for number, port in enumerate(ports, 100):
        words += [
            "--",
            "add-port",
            "br-int",
            f"p{number}",
            "--",
            "set",
            "Interface",
            f"p{number}",
            "type=dummy",
        ]
        words += [f"ofport_request={number}", f"external_ids:iface-id={port['id']}"]
    rig.switches["hv1"].vsctl(*words)
    # The switch takes a while to tell the controller of so many.
    wait_until(lambda: rig.planner.view.get(Interface, f"{rig.nodes['hv1']['id']}/p{number}"), "their report")
    rig.converge()


def received(rig, sender, destination, *numbers):
    """How many ports got how many of these datagrams from the first that was plugged."""
    switch, source = rig.switches["hv1"], (sender["mac_address"], sender["fixed_ips"][0]["ip_address"])

    def counts():
        stats = re.findall(
            r"port +(\d+):[^\n]*\n +tx pkts=(\d+)", switch.ofctl("--no-names", "dump-ports", "br-int")
        )
        return Counter(int(count) for port, count in stats if 100 < int(port) < 65000)

    switch.appctl(
        "netdev-dummy/receive", "p100", *(opening(source, destination, UDP, 9, n).hex() for n in numbers)
    )
    wait_until(lambda: set(counts()) != {0}, "a datagram to arrive")
    return counts()


def open_ports(rig, count, **fields):
    network, group = rig.network("10.0.0.0/16"), rig.api.create("security_group")
    rig.api.create("security_group_rule", security_group_id=group["id"], direction="ingress")
    port = {"network_id": network["id"], "security_groups": [group["id"]]} | fields
    return [
        each
        for at in range(0, count, 500)
        for each in rig.api.create_all("port", [port] * min(500, count - at))
    ]


def test_a_broadcast_reaches_as_many_firewalled_ports_as_a_node_takes(rig):
    ports = open_ports(rig, crowding.MAX_PORTS + 1)
    for share in (ports[1:700], ports[700:]):
        firewall(rig, [port["id"] for port in share], ingress=[deny("udp", "1"), allow("udp", "1:2")])
    plug_all(rig, ports)

    assert received(rig, ports[0], (BROADCAST, "10.0.255.255"), 1, 3, 2) == {1: crowding.MAX_PORTS - 1, 0: 1}
    assert [rig.status(port) for port in ports[-2:]] == ["ACTIVE", "ERROR"]
    assert "1300 ports of its network" in rig.between_passes(rig.engine.status).nodes[0].problems[0]
    rig.api.remove("port", ports[1])
    rig.converge()
    assert rig.status(ports[-1]) == "ACTIVE"


def test_a_port_that_frames_for_its_pairs_mac_could_not_reach_is_in_error(rig, monkeypatch):
    monkeypatch.setattr(crowding, "MAX_PORTS_WITH_A_MAC", 3)
    shared = "02:00:00:00:00:66", "10.0.9.9"
    ports = open_ports(rig, 4, allowed_address_pairs=[{"mac_address": shared[0], "ip_address": shared[1]}])
    plug_all(rig, ports)

    assert [rig.status(port) for port in ports] == ["ACTIVE"] * 3 + ["ERROR"]
    assert received(rig, ports[0], shared, 9) == {1: 2, 0: 1}
