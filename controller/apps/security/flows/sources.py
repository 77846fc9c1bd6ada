"""Port security: a guest speaks only as itself.

Each claim that a frame makes, a MAC alone or a MAC with an address, is looked up in `allowed_source`.
One that is not there marks the frame as forged.
"""

from collections.abc import Iterator

from controller.apps.security.flows import tables as own
from controller.apps.security.flows.tables import FilterReason
from controller.model.derived import Cloud, LivePort
from controller.model.port import Port
from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline import values as v
from controller.pipeline.actions import Action, Copy, Drop, Resubmit, assign, load_address
from controller.pipeline.addresses import link_local
from controller.pipeline.audience import EVERY_NODE, Parcel, node
from controller.pipeline.fields import Field
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import DHCP_REQUEST, MLD, REVERSE_ARP, SERVERS_ONLY, Kind, icmpv6

# In `family`: the claim is to a MAC alone.
NO_ADDRESS = 0


def _claim(mac: Field, address: Field | None = None) -> tuple[Action, ...]:
    if address is None:
        return (Copy(mac, f.MAC), *assign(family=NO_ADDRESS), Resubmit(own.ALLOWED_SOURCE))
    family = 6 if address.bits == f.IPV6_BITS else 4
    return (Copy(mac, f.MAC), *assign(family=family), *load_address(address), Resubmit(own.ALLOWED_SOURCE))


def _check(kind: Kind, *claims: tuple[Action, ...], priority: int = Priority.NORMAL) -> Flow:
    return Flow(t.PORT_SECURITY, Match(**kind), *claims, Resubmit(own.EGRESS), priority=priority)


def _check_ipv4() -> Iterator[Flow]:
    """A guest with no address yet may ask for one, and ask whether one is taken."""
    frame = _claim(f.ETH_SRC)
    yield _check({"eth_type": v.IPV4}, _claim(f.ETH_SRC, f.IPV4_SRC))
    yield _check({"eth_type": v.ARP}, frame, _claim(f.ARP_SHA, f.ARP_SPA))
    yield _check(REVERSE_ARP, frame)
    yield _check({"eth_type": v.ARP, "arp_spa": 0}, frame, _claim(f.ARP_SHA), priority=Priority.EXCEPTION)
    discover: Kind = DHCP_REQUEST | {"ipv4_src": 0, "ipv4_dst": "255.255.255.255"}
    yield _check(discover, frame, priority=Priority.EXCEPTION)


def _check_ipv6() -> Iterator[Flow]:
    """Neighbour discovery may leave the link-layer address out, and then the frame's own counts."""
    packet = _claim(f.ETH_SRC, f.IPV6_SRC)
    asks, tells = (
        icmpv6(kind) | {"icmpv6_code": 0} for kind in (v.NEIGHBOUR_SOLICITATION, v.NEIGHBOUR_ADVERTISEMENT)
    )
    yield _check({"eth_type": v.IPV6}, packet)
    yield _check(asks, packet, _claim(f.ND_SLL, f.IPV6_SRC), priority=Priority.DETAIL)
    yield _check(tells, packet, _claim(f.ND_TLL, f.ND_TARGET), priority=Priority.DETAIL)
    yield _check(asks | {"nd_sll": 0}, packet, priority=Priority.EXCEPTION)
    yield _check(tells | {"nd_tll": 0}, packet, _claim(f.ETH_SRC, f.ND_TARGET), priority=Priority.EXCEPTION)
    for kind in (asks | {"nd_sll": 0}, icmpv6(v.ROUTER_SOLICITATION), *MLD):
        yield _check(kind | {"ipv6_src": 0}, _claim(f.ETH_SRC), priority=Priority.OVERRIDE)


@app(Cloud)
def check_sources(view: View, cloud: Cloud) -> Iterator[Parcel]:
    yield EVERY_NODE.gets(
        *_check_ipv4(),
        *_check_ipv6(),
        *(
            Flow(t.PORT_SECURITY, Match(**kind), Drop(FilterReason.ROGUE_SERVER), priority=Priority.OVERRIDE)
            for kind in SERVERS_ONLY
        ),
        Flow(own.ALLOWED_SOURCE, Match(), assign(forged=True), priority=Priority.MISS),
    )


@app(LivePort)
def list_sources(view: View, live: LivePort) -> Iterator[Parcel]:
    port = view.need(Port, live.id)
    if not port.filtered:
        return
    pairs = {(port.mac_address, fixed.ip_address) for fixed in port.fixed_ips}
    pairs |= {(pair.mac_address, pair.ip_address) for pair in port.allowed_address_pairs}
    macs = {port.mac_address} | {mac for mac, _ in pairs}
    pairs |= {(mac, link_local(mac)) for mac in macs}
    claims = [Match(guest=port.key, mac=mac, family=NO_ADDRESS) for mac in macs]
    claims += [Match(guest=port.key, mac=mac, family=6 if ":" in ip else 4, address=ip) for mac, ip in pairs]
    yield node(live.node_id).gets(
        *(Flow(own.ALLOWED_SOURCE, claim, assign(mac=v.UNKNOWN)) for claim in claims)
    )
