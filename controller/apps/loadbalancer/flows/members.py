"""On a member's node: translating a request to the member, and its reply back to the VIP.

The zone is that of the member's address and port, whichever load balancers use it. So conntrack tells apart
two connections that the member would see as one, by giving the later another source port. Connections to the
member's own address pass that zone too.
"""

from collections.abc import Iterator

from controller.apps.loadbalancer.flows import tables as b
from controller.apps.loadbalancer.flows.backends import Backend, Vip, translating
from controller.apps.loadbalancer.flows.tables import Unserved
from controller.apps.loadbalancer.flows.vips import icmp_errors
from controller.apps.routing.families import FAMILIES, family_of
from controller.model.derived import Cloud, LivePort, Zone
from controller.model.network import Network
from controller.model.port import Port
from controller.pipeline.actions import Ct, CtClear, Drop, Nat, Resubmit, assign
from controller.pipeline.audience import Claim, Parcel, Pool, lease_id, node
from controller.pipeline.conntrack import FragmentCheck, track
from controller.pipeline.drops import Reason
from controller.pipeline.filters import ACCEPTED, is_tracked, preview
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.traffic import Kind
from controller.pipeline.values import ANY_FRAGMENT, NO_FRAGMENT, TCP, UDP, UNKNOWN, ct_state

_UNTRACKED = ct_state(tracked=False)
_REPLY = ct_state(tracked=True, invalid=False, reply=True)
_TO_CHOOSER = *b.TURN_ROUND, CtClear(), *assign(target=UNKNOWN)


def _zone_owners(backend: Backend) -> tuple[str, str]:
    """The second is for a member that calls itself."""
    service = f"{backend.address}/{backend.protocol}/{backend.service}"
    return f"{backend.port_id}/{service}", f"{backend.port_id}/hairpin"


def _zones(view: View, backend: Backend) -> list[int]:
    return [
        view.need(Zone, lease_id(backend.node_id, Pool.ZONE, each)).number for each in _zone_owners(backend)
    ]


def _own_vip(view: View, backend: Backend) -> str:
    addresses = view.need(Vip, backend.balancer_id).addresses
    return next(each for each in addresses if family_of(each) is family_of(backend.address))


@app(Cloud)
def sort_replies(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """What answers no balanced connection goes on as it is."""
    onward = CtClear(), b.FROM_MEMBER.onward
    invalid = Match(ct_state=ct_state(tracked=True, invalid=True))
    yield b.USERS.gets(
        Flow(b.DIRECT, Match(), b.TO_MEMBER.onward, priority=Priority.MISS),
        Flow(b.REPLY, Match(), onward, priority=Priority.MISS),
        Flow(b.UNTRANSLATED, Match(), onward, priority=Priority.MISS),
        Flow(b.UNTRANSLATED, Match(ct_state=_REPLY), _TO_CHOOSER, Resubmit(b.LINK)),
        Flow(b.LINK, invalid, Drop(Reason.INVALID_CONNECTION), priority=Priority.OVERRIDE),
        Flow(b.LINK, Match(too_big=True), Drop(Unserved.TOO_BIG_FOR_MEMBER), priority=Priority.OVERRIDE),
    )


@app(Backend)
def claim_zones(view: View, backend: Backend) -> Iterator[Parcel]:
    claims = (Claim(Pool.ZONE, owner) for owner in _zone_owners(backend))
    yield node(backend.node_id).gets(translating(backend.balancer_id), *claims)


@app(Backend)
def translate_request(view: View, backend: Backend) -> Iterator[Parcel]:
    """The port's security groups come next, and see the client's address and the member's own port."""
    port, family = view.need(Port, backend.port_id), FAMILIES[backend.version]
    zone, hairpin_zone = _zones(view, backend)
    network = view.need(Network, backend.network_id).key
    own: Kind = {"network": network, "eth_dst": backend.mac, "eth_type": family.eth_type}
    nat = Nat(destination=backend.address, port=backend.service)
    pairs = (each for each in port.allowed_address_pairs if each.ip_address.startswith(backend.address))
    is_fixed = any(each.ip_address == backend.address for each in port.fixed_ips)
    mac = port.mac_address if is_fixed else next(pairs).mac_address
    mark = Ct(view.need(LivePort, port.id).zone, commit=True, mark=zone, on_copy=True)
    deliver = (
        CtClear(),
        *[mark] * (backend.protocol == UDP),
        *assign(eth_dst=mac, target=port.key, stages=b.TO_MEMBER.passed),
        b.TO_MEMBER.onward,
    )
    if is_tracked(view, port):  # their conntrack comes before any table reads the new address
        flows = [Flow(b.LINK, Match(**own), Ct(zone, commit=True, nat=nat, save_macs=True), deliver)]
    else:
        expected = assign(zone=zone, fragment_check=FragmentCheck.DUE)
        translate = Ct(zone, b.LINK, commit=True, nat=nat, save_macs=True)
        translated = Match(**own, ct_state=ct_state(tracked=True, destination_nat=True))
        flows = [
            Flow(b.LINK, Match(**own), expected, translate),
            Flow(b.LINK, translated, deliver, priority=Priority.EXCEPTION),
        ]
    # It would take a packet from its own address for a forgery.
    from_itself = Match(**own, ct_state=_UNTRACKED, **{family.source.name: backend.address})
    as_vip = track(hairpin_zone, b.LINK, commit=True, nat=Nat(source=_own_vip(view, backend)))
    yield node(backend.node_id).gets(
        *b.FROM_OTHER_NODE.divert(Match(from_uplink=True, network=network, eth_dst=backend.mac)),
        Flow(b.LINK, from_itself, as_vip, priority=Priority.DETAIL),
        *flows,
    )


@app(Backend)
def translate_reply(view: View, backend: Backend) -> Iterator[Parcel]:
    """A fragment or an ICMP error shows no port, so the port's own conntrack marks whose it is."""
    live, family = view.need(LivePort, backend.port_id), FAMILIES[backend.version]
    zone, hairpin_zone = _zones(view, backend)
    here, untranslate = node(live.node_id), track(zone, b.UNTRANSLATED, nat=Nat())
    sent: Kind = {"source": live.key, "eth_type": family.eth_type}
    own = sent | {family.source.name: backend.address}
    source_port = "tcp_src" if backend.protocol == TCP else "udp_src"
    whole: Kind = {**own, "fragment": NO_FRAGMENT, "ip_proto": backend.protocol, source_port: backend.service}
    yield here.gets(*b.FROM_MEMBER.divert(Match(**whole)), Flow(b.REPLY, Match(**whole), untranslate))

    if backend.protocol == UDP:
        portless: list[Kind] = [{"fragment": ANY_FRAGMENT}, *icmp_errors(backend.version)]
        for kind in portless:
            ask = Flow(b.REPLY, Match(**own, **kind, ct_state=_UNTRACKED), track(live.zone, b.REPLY))
            yield here.gets(*b.FROM_MEMBER.divert(Match(**own, **kind)), ask)
        yield here.gets(Flow(b.REPLY, Match(**sent, ct_state=_REPLY, ct_mark=zone), untranslate))

    to_itself = Match(**sent, ct_state=_REPLY, **{family.destination.name: _own_vip(view, backend)})
    restore = track(hairpin_zone, b.LINK, nat=Nat())
    yield here.gets(Flow(b.UNTRANSLATED, to_itself, _TO_CHOOSER, restore, priority=Priority.DETAIL))


@app(Backend)
def translate_direct(view: View, backend: Backend) -> Iterator[Parcel]:
    """A client may use one source port both ways. What the port's groups would refuse commits nothing.

    The packet enters conntrack with a wrong port, for NAT to put right: NAT that changes nothing can crash
    the userspace datapath of Open vSwitch 3.1. A fragment shows no port, and passes by.
    """
    live, family = view.need(LivePort, backend.port_id), FAMILIES[backend.version]
    zone, _ = _zones(view, backend)
    name = "tcp" if backend.protocol == TCP else "udp"
    right, wrong = ({f"{name}_dst": each} for each in (backend.service, backend.service % 65535 + 1))
    request = family.to(backend.address, target=live.key, ip_proto=backend.protocol, **right)
    accepted, enter = Match(request, outlet=ACCEPTED), assign(router=0, **wrong)
    nat = Nat(destination=backend.address, port=backend.service)
    leave = CtClear(), *assign(**right), b.TO_MEMBER.onward
    own: Kind = {"zone": zone, "eth_type": family.eth_type, "ip_proto": backend.protocol}
    if is_tracked(view, view.need(Port, live.id)):  # their conntrack stops strangers' fragments
        flows = [Flow(b.DIRECT, accepted, enter, Ct(zone, commit=True, nat=nat), leave)]
    else:
        flows = [
            Flow(b.DIRECT, accepted, enter, track(zone, b.DIRECT, commit=True, nat=nat)),
            Flow(b.DIRECT, Match(**own, ct_state=ct_state(tracked=True)), leave, priority=Priority.EXCEPTION),
        ]
    restore = *assign(**{f"{name}_src": backend.service}), CtClear(), b.FROM_MEMBER.onward
    ask = CtClear(), *preview(view, live.id, backend.address)
    yield node(live.node_id).gets(
        *b.TO_MEMBER.divert(Match(request, fragment=NO_FRAGMENT), *ask),
        Flow(
            b.UNTRANSLATED, Match(**own, ct_state=_REPLY, ct_eth_src=0), restore, priority=Priority.EXCEPTION
        ),
        *flows,
    )
