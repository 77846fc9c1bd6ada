"""VXLAN, GRE and Geneve networks on br-tun. There, `source` holds the tunnel port of the frame's network."""

from collections.abc import Iterator
from ipaddress import IPv4Network, collapse_addresses

from controller.apps.switching.flows import tables as own
from controller.apps.switching.flows.uplinks import cross_patch
from controller.model.derived import Cloud, LocalVlan
from controller.model.network import TUNNEL_TYPES, Network
from controller.model.node import Node
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.reports import Switch
from controller.model.router_port import Role, role_of
from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline.actions import (
    Copy,
    Drop,
    Learn,
    Output,
    OutputTo,
    PopVlan,
    PushVlan,
    Resubmit,
    assign,
)
from controller.pipeline.audience import EVERY_NODE, Parcel, node, nodes_on
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import Absent, Index, View, app
from controller.pipeline.segments import stale_nodes
from controller.pipeline.table import Priority
from controller.pipeline.values import MULTICAST, UNKNOWN, UNTAGGED, tagged

_TUNNEL_IPS = Index(Node, lambda each: [None], lambda each: each.tunnel_ip)


def tunnel_network(view: View, network_id: str) -> Network:
    network = view.need(Network, network_id)
    if network.network_type not in TUNNEL_TYPES:
        raise Absent
    return network


@app(Cloud)
def find_endpoint(view: View, cloud: Cloud) -> Iterator[Parcel]:
    flood = Resubmit(own.FLOOD_ENDPOINTS)
    yield EVERY_NODE.gets(
        Flow(own.FIND_ENDPOINT, Match(eth_dst=MULTICAST), flood, priority=Priority.EXCEPTION),
        Flow(
            own.FIND_ENDPOINT,
            Match(),
            Copy(f.ETH_DST, f.MAC),
            Resubmit(own.LEARNED_ENDPOINTS),
            Resubmit(t.TUNNEL_FDB),
            Resubmit(t.TO_ENDPOINT),
        ),
        Flow(t.TO_ENDPOINT, Match(target=UNKNOWN), flood, priority=Priority.EXCEPTION),
        Flow(t.TO_ENDPOINT, Match(), Copy(f.TARGET, f.TUNNEL_DST), OutputTo(f.SOURCE)),
        # A broadcast that has no other node to reach is no drop.
        Flow(own.FLOOD_ENDPOINTS, Match(eth_dst=MULTICAST), priority=Priority.FALLBACK),
    )


@app(Cloud)
def accept_peers(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """The fewest prefixes that hold all the nodes' addresses, and no other."""
    for prefix in collapse_addresses(map(IPv4Network, view.find(_TUNNEL_IPS, None))):
        yield EVERY_NODE.gets(Flow(own.CHECK_PEER, Match(tunnel_src=str(prefix)), Resubmit(own.TUNNEL_KEY)))


@app(Switch)
def connect_tunnels(view: View, switch: Switch) -> Iterator[Parcel]:
    yield node(switch.id).gets(
        Flow(own.TO_INTEGRATION, Match(), Output(switch.tunnel_patch.far_ofport)),
        *(
            Flow(own.TUNNEL_CLASSIFY, Match(in_port=tunnel.ofport), Resubmit(own.CHECK_PEER))
            for tunnel in switch.tunnel_ports
        ),
    )
    by_type = {tunnel.network_type: tunnel.ofport for tunnel in switch.tunnel_ports}
    for marking in switch.marking_ports:
        if usual := by_type.get(marking.network_type):
            instead = *assign(marked=False, source=marking.ofport), Resubmit(own.FIND_ENDPOINT)
            yield node(switch.id).gets(
                Flow(own.FIND_ENDPOINT, Match(marked=True, source=usual), instead, priority=Priority.OVERRIDE)
            )


@app(LocalVlan, about=lambda local: local.network_id)
def translate_key(view: View, local: LocalVlan) -> Iterator[Parcel]:
    network, switch = tunnel_network(view, local.network_id), view.need(Switch, local.node_id)
    key, vlan, patch = network.segmentation_id or 0, tagged(local.vlan), switch.tunnel_patch
    inner_tag = {} if network.vlan_transparent else {"vlan": UNTAGGED}
    for tunnel in switch.tunnel_ports:
        if tunnel.network_type == network.network_type:
            yield node(local.node_id).gets(
                *cross_patch(network, local, patch, Copy(f.MARKED, f.VLAN_PRIORITY), arrives_as=vlan),
                Flow(
                    own.TUNNEL_CLASSIFY,
                    Match(in_port=patch.far_ofport, vlan=vlan),
                    Copy(f.VLAN_PRIORITY, f.MARKED),
                    PopVlan(),
                    assign(network=network.key, source=tunnel.ofport, tunnel_key=key),
                    Resubmit(own.FIND_ENDPOINT),
                ),
                Flow(
                    own.TUNNEL_KEY,
                    Match(in_port=tunnel.ofport, tunnel_key=key, **inner_tag),
                    PushVlan(),
                    assign(vlan=vlan, network=network.key),
                    Copy(f.ETH_SRC, f.MAC),
                    Resubmit(t.TUNNEL_FDB),
                    Resubmit(own.LEARN_ENDPOINT),
                ),
            )


@app(Attachment)
def list_endpoint(view: View, attachment: Attachment) -> Iterator[Parcel]:
    """Routers that share an external network stay strangers to each other, and are learned like any."""
    if role_of(attachment.device_owner) in (Role.GATEWAY, Role.FLOATING):
        return
    network, port = tunnel_network(view, attachment.network_id), view.need(Port, attachment.id)
    endpoint = view.need(Node, attachment.node_id).tunnel_ip
    yield nodes_on(network.id).gets(
        Flow(t.TUNNEL_FDB, Match(network=network.key, mac=port.mac_address), assign(target=endpoint))
    )


@app(Network)
def admit_frames(view: View, network: Network) -> Iterator[Parcel]:
    """Learn the node behind a strange MAC, and shut out nodes that mean another network by this key."""
    if network.network_type not in TUNNEL_TYPES:
        return
    nodes, stranger = nodes_on(network.id), Match(network=network.key, target=UNKNOWN)
    learn = Learn(own.LEARNED_ENDPOINTS, f.TUNNEL_SRC, network.key)
    yield nodes.gets(Flow(own.LEARN_ENDPOINT, stranger, learn, Resubmit(own.TO_INTEGRATION)))
    for stale in stale_nodes(view, network):
        match = Match(network=network.key, tunnel_src=view.need(Node, stale).tunnel_ip)
        yield nodes.gets(
            Flow(own.LEARN_ENDPOINT, match, Drop(Reason.STALE_PEER), priority=Priority.EXCEPTION)
        )
