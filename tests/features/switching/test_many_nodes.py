"""One network on three thousand nodes."""

import asyncio
import re
from ipaddress import IPv4Address

from controller.apps.switching.flows import tables, tunnel_floods, tunnels
from controller.lab.openvswitch import OpenVSwitch
from controller.model.derived import LocalVlan
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.pipeline.actions import Output, Resubmit, assign
from controller.pipeline.flow import Flow, Match
from controller.pipeline.table import Bridge
from controller.planner.planner import Planner
from tests.support.recompute import work
from tests.support.rig import link_to
from tests.system.openflow.test_on_a_switch import encoded

FIRST, MISSING = IPv4Address("198.19.0.1"), 1000
ADDRESSES = {f"hv{n}": str(FIRST + n) for n in range(3002) if n != MISSING}
FUNCTIONS = [
    tunnels.accept_peers,
    tunnel_floods.gather_endpoints,
    tunnel_floods.flood_endpoints,
    tunnel_floods.flood_others,
]


def plan(planner, *records):
    work(planner.load({(type(each), each.id): each for each in records}), planner.settle())


def port_on(node):
    return Attachment(id=node, node_id=node, network_id="red", device_owner="compute:nova")


def test_a_flood_reaches_each_other_node_once_and_a_node_joins_for_one_list(open_vswitch, tmp_path_factory):
    planner, (late, *early) = Planner(FUNCTIONS), ADDRESSES
    watched = [late, *early[::100]]
    plan(
        planner,
        Network(id="red", key=7, network_type="vxlan", mtu=1450),
        *(Node(id=name, name=name, ovsdb="", tunnel_ip=address) for name, address in ADDRESSES.items()),
        *(LocalVlan(id=name, node_id=name, network_id="red", vlan=1) for name in watched),
        *map(port_on, early),
    )
    held = {name: planner.wants[name].tables[Bridge.TUNNEL] for name in watched}
    entries = [
        Flow(tables.TUNNEL_CLASSIFY, Match(), assign(network=7, source=5), Resubmit(tables.FLOOD_ENDPOINTS)),
        Flow(tables.TUNNEL_CLASSIFY, Match(in_port=5), Resubmit(tables.CHECK_PEER), priority=2000),
        Flow(tables.TUNNEL_KEY, Match(), Output(0xFFFFFFFE)),
    ]

    def send(deletes, adds):
        async def commit():
            async with link_to(switch, "br0") as link:
                assert await link.commit(deletes, adds)

        asyncio.run(commit())

    def actions_for(packet):
        return switch.appctl("ofproto/trace", "br0", packet).partition("Datapath actions:")[2].strip()

    def flooded():
        return sorted(re.findall(r"\bdst=([\d.]+),", actions_for("in_port=LOCAL")))

    with OpenVSwitch(tmp_path_factory.mktemp("ovs")) as switch:
        switch.add_bridge("br0", "fail_mode=secure")
        switch.appctl("dpif/set-dp-features", "br0", "tnl_push_pop", "false")  # as on the kernel's datapath
        tunnel = "type=vxlan", "options:remote_ip=flow", "ofport_request=5"
        switch.vsctl("add-port", "br0", "tunnel", "--", "set", "Interface", "tunnel", *tunnel)
        here, *others = watched[1:]
        flows = held[here].take_all()
        assert len(flows) < 70
        send([], [*flows.values(), *map(encoded, entries)])
        assert flooded() == sorted(ADDRESSES[each] for each in early if each != here)

        for name in others:
            held[name].take_all()
        plan(planner, port_on(late))
        for name in others:
            deletes, (*floods, _digest) = held[name].take_changes()
            # The changed list, and a node's own form of it if it is in that.
            assert (
                not deletes
                and sum(len(each.actions) for each in floods) < 2 * 41 * tunnel_floods.PEERS_A_LIST
            )
        send(*held[here].take_changes())
        assert flooded() == sorted(address for each, address in ADDRESSES.items() if each != here)

        for offset in (-1, 0, MISSING - 1, MISSING, MISSING + 1, 3001, 3002):
            is_dropped = actions_for(f"in_port=5,tun_src={FIRST + offset},tun_dst=198.18.0.1") == "drop"
            assert is_dropped == (offset in (-1, MISSING, 3002))
