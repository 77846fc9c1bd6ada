"""What a router answers for itself: ARP, neighbour and router solicitations, and ping."""

from collections.abc import Iterator

from controller.apps.routing.families import FAMILIES
from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.tables import RouterReason
from controller.model.derived import Cloud
from controller.model.placement import Attachment
from controller.model.reports import Switch
from controller.model.router_port import Role, RouterPort
from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline import values as v
from controller.pipeline.actions import Copy, Drop, Resubmit, Set, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node, nodes_routing
from controller.pipeline.flow import Flow, Match
from controller.pipeline.packet_ins import Discovery, Reject, packet_in
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority

ROUTER_SOLICITED_OVERRIDE = 0xE0000000
_TARGET_MAC_OPTION = 2
# A guest that asks for its own address is spared the responder, but no guest has a router's.
_ABOVE_GUESTS = Priority.OVERRIDE


def _icmpv6(kind: int, **more: int | str) -> Match:
    return Match(eth_type=v.IPV6, ip_proto=v.ICMPV6, icmpv6_type=kind, **more)


def _solicitations(port: RouterPort, **origin: bool) -> Iterator[Flow]:
    """Each is answered here and flooded no further, however many routers share the network."""
    heard = {"network": port.network_key, **origin}
    for address in port.addresses:
        if address.version == 4:
            match = Match(eth_type=v.ARP, arp_op=v.ARP_REQUEST, arp_tpa=address.ip_address, **heard)
        else:
            match = _icmpv6(v.NEIGHBOUR_SOLICITATION, icmpv6_code=0, nd_target=address.ip_address, **heard)
        answer = assign(mac=port.mac_address, address=address.ip_address)
        reply = Resubmit(t.ARP_REPLY if address.version == 4 else own.ND_REPLY)
        yield Flow(t.ARP_RESPONDER, match, answer, reply, priority=_ABOVE_GUESTS)
    if port.role is Role.INTERFACE and port.link_local:
        match, report = _icmpv6(v.ROUTER_SOLICITATION, **heard), packet_in(Discovery.ROUTER_SOLICITED)
        yield Flow(t.ARP_RESPONDER, match, report, Resubmit(t.SWITCH), priority=_ABOVE_GUESTS)


@app(RouterPort)
def answer_solicitations(view: View, port: RouterPort) -> Iterator[Parcel]:
    if port.role is Role.INTERFACE:
        yield nodes_routing(port.router_id).gets(*_solicitations(port, from_uplink=False))
    if attachment := view.get(Attachment, port.id):
        origin = {"from_uplink": True} if port.role is Role.INTERFACE else {}
        yield node(attachment.node_id).gets(*_solicitations(port, **origin))


@app(Switch)
def advertise_neighbour(view: View, switch: Switch) -> Iterator[Parcel]:
    """Only some datapaths can turn a solicitation into an advertisement. The controller does the rest."""
    here, to_controller = node(switch.id), packet_in(Discovery.NEIGHBOUR_SOLICITED)
    yield here.gets(Flow(own.ND_REPLY, Match(), to_controller, priority=Priority.FALLBACK))
    if "nd_ext" not in switch.capabilities:
        return
    without_option = _icmpv6(v.NEIGHBOUR_SOLICITATION, icmpv6_code=0, nd_sll=0)
    yield here.gets(
        Flow(own.ND_REPLY, without_option, to_controller, priority=Priority.EXCEPTION),
        Flow(
            own.ND_REPLY,
            _icmpv6(v.NEIGHBOUR_SOLICITATION, icmpv6_code=0),
            (Copy(f.ETH_SRC, f.ETH_DST), Copy(f.MAC, f.ETH_SRC)),
            (Copy(f.IPV6_SRC, f.IPV6_DST), Copy(f.ADDRESS, f.IPV6_SRC)),
            assign(nd_option=_TARGET_MAC_OPTION, nd_flags=ROUTER_SOLICITED_OVERRIDE),
            assign(icmpv6_type=v.NEIGHBOUR_ADVERTISEMENT),
            Resubmit(own.ND_REPLY),
        ),
        # A switch lets only a flow that matches an advertisement write its target's MAC.
        Flow(
            own.ND_REPLY,
            _icmpv6(v.NEIGHBOUR_ADVERTISEMENT, icmpv6_code=0),
            Copy(f.MAC, f.ND_TLL),
            Resubmit(t.ANSWER),
        ),
    )


@app(Cloud)
def answer_ping(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """The reply goes back to the MAC that the request came from, so it needs no route."""
    for family in FAMILIES.values():
        icmp = {"eth_type": family.eth_type, "ip_proto": family.icmp}
        turn_round = (
            *(Copy(f.ETH_SRC, f.MAC), Copy(f.ETH_DST, f.ETH_SRC), Copy(f.MAC, f.ETH_DST)),
            *(Copy(family.source, f.ADDRESS), Copy(family.destination, family.source)),
            Copy(f.ADDRESS, family.destination),
            *assign(
                ttl=v.FRESH_TTL, arrival_port=v.NO_PORT, from_uplink=False, translated=False, scope=v.NO_SCOPE
            ),
            Resubmit(t.SWITCH),
        )
        request = Match(**icmp, **{family.icmp_type.name: family.echo_request})
        yield EVERY_NODE.gets(
            Flow(own.ROUTER_SELF, request, Set(family.icmp_type, family.echo_reply), turn_round),
            Flow(
                own.ROUTER_SELF,
                Match(**icmp, fragment=v.LATER_FRAGMENT),
                turn_round,
                priority=Priority.EXCEPTION,
            ),
        )
    refuse = *packet_in(Reject.NO_LISTENER), Drop(RouterReason.NO_LISTENER)
    yield EVERY_NODE.gets(Flow(own.ROUTER_SELF, Match(), refuse, priority=Priority.MISS))
