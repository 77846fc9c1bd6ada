"""Frames on br-int: from a guest's interface to the port that owns their destination."""

from collections.abc import Iterator

from controller.apps.switching.flows import tables as own
from controller.apps.switching.flows.subinterfaces import share_interface
from controller.model.derived import Cloud, LivePort, LocalVlan, Verdict
from controller.model.network import Network
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.reports import Interface
from controller.model.router_port import role_of
from controller.pipeline import tables as t
from controller.pipeline.actions import Copy, Drop, Learn, PopVlan, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Claim, Parcel, Pool, hosts_of, node, nodes_on
from controller.pipeline.drops import Reason
from controller.pipeline.fields import ETH_DST, ETH_SRC, MAC, SOURCE
from controller.pipeline.filters import from_guest, to_guest
from controller.pipeline.flow import Flow, Match
from controller.pipeline.health import unplaced_verdict
from controller.pipeline.program import View, app, rule
from controller.pipeline.segments import segment_of
from controller.pipeline.table import Priority
from controller.pipeline.values import MULTICAST, SHARED_PORT, UNKNOWN, UNTAGGED, tagged

FIND_SENDER = Copy(ETH_SRC, MAC), Resubmit(t.FDB), Resubmit(t.LEARN_SOURCE)
FIND_RECEIVER = (
    *assign(target=UNKNOWN),
    Copy(ETH_DST, MAC),
    Resubmit(own.LEARNED_MACS),
    Resubmit(t.FDB),
    Resubmit(t.DELIVER),
)


@app(Cloud)
def switch_frames(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """What the database knows of a MAC overrides what the switch has learned."""
    yield EVERY_NODE.gets(
        Flow(t.FIND_SOURCE, Match(), FIND_SENDER),
        Flow(t.SWITCH, Match(eth_dst=MULTICAST), Resubmit(own.FLOOD), priority=Priority.EXCEPTION),
        Flow(t.SWITCH, Match(), FIND_RECEIVER),
        Flow(t.DELIVER, Match(target=UNKNOWN), Resubmit(own.FLOOD)),
        Flow(t.UPLINK, Match(from_uplink=True), Drop(Reason.NOT_HERE), priority=Priority.OVERRIDE),
    )


@app(Attachment)
def list_port(view: View, attachment: Attachment) -> Iterator[Parcel]:
    """A port brings its network to its node, and the network's nodes know its MAC."""
    if role_of(attachment.device_owner):
        return
    port, network = view.need(Port, attachment.id), view.need(Network, attachment.network_id)
    yield node(attachment.node_id).gets(hosts_of(network.id), Claim(Pool.ZONE, port.id))
    yield nodes_on(network.id).gets(
        Flow(t.FDB, Match(network=network.key, mac=port.mac_address), assign(target=port.key))
    )


@app(LivePort)
def connect_guest(view: View, port: LivePort) -> Iterator[Parcel]:
    network = view.need(Network, port.network_id)
    tag = {} if network.vlan_transparent else {"vlan": tagged(port.vlan) if port.vlan else UNTAGGED}
    yield node(port.node_id).gets(
        Flow(
            t.CLASSIFY,
            Match(in_port=port.ofport, **tag),
            PopVlan() if port.vlan else (),
            assign(arrival_port=SHARED_PORT) if port.shares_interface else (),
            assign(network=network.key, source=port.key),
            from_guest(view, port),
        ),
        Flow(t.DELIVER, Match(target=port.key), to_guest(view, port)),
    )
    if port.shares_interface:
        yield node(port.node_id).gets(*share_interface(port))


@app(Interface, about=lambda interface: interface.port_id)
def refuse_the_rest(view: View, interface: Interface) -> Iterator[Parcel]:
    """Name the reason for whatever else a port's interface sends."""
    port = view.need(Port, interface.port_id)
    live, attachment = view.get(LivePort, port.id), view.get(Attachment, port.id)
    is_live = live is not None and (live.node_id, live.ofport) == (interface.node_id, interface.ofport)
    drop = Drop(Reason.TAGGED_FRAME if is_live else Reason.PORT_CLOSED)
    here = node(interface.node_id)
    # A flow that replaced the other reason's would inherit its counters.
    priority = Priority.FALLBACK + is_live
    yield here.gets(Flow(t.CLASSIFY, Match(in_port=interface.ofport), drop, priority=priority))
    # Neutron's L3 agent leaves interfaces with the ids of routers' ports, which are served without one.
    lives_here = attachment and attachment.node_id == interface.node_id
    if live is None and lives_here and not role_of(port.device_owner):
        yield here.gets(Flow(t.DELIVER, Match(target=port.key), drop))


@app(Network)
def learn_strangers(view: View, network: Network) -> Iterator[Parcel]:
    stranger = Match(network=network.key, target=UNKNOWN)
    learn = Learn(own.LEARNED_MACS, SOURCE, network.key)
    yield nodes_on(network.id).gets(Flow(t.LEARN_SOURCE, stranger, learn, Resubmit(t.METADATA)))


@app(LocalVlan, about=lambda local: local.network_id)
def keep_local(view: View, local: LocalVlan) -> Iterator[Parcel]:
    """A local network has no uplink, and a flood that ends there is no drop."""
    network = view.need(Network, local.network_id)
    if network.network_type == "local":
        yield node(local.node_id).gets(Flow(t.UPLINK, Match(network=network.key, target=UNKNOWN)))


@app(Network)
def claim_local_vlan(view: View, network: Network) -> Iterator[Parcel]:
    yield hosts_of(network.id).gets(nodes_on(network.id))
    yield nodes_on(network.id).gets(Claim(Pool.VLAN, network.id, segment_of(network)))


@rule(Verdict, Network)
def network_verdict(view: View, network_id: str) -> Verdict:
    return unplaced_verdict(view, view.need(Network, network_id))
