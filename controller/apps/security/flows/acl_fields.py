"""Put a packet as a question to the rules: which direction, which peer, which service?

A tracked packet asks in the name of its connection's first packet. So every packet is judged by the rules
as they are now, and a connection ends with the last rule that allows it. The client's port is never read,
which lets the datapath serve all of a client's connections with the same flows.
"""

from collections.abc import Iterator
from itertools import product

from controller.model.derived import Cloud
from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline.actions import Action, Copy, assign, load_address
from controller.pipeline.audience import EVERY_NODE, Parcel
from controller.pipeline.fields import Field, Value
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import ICMPV4, ICMPV6, IPV4, IPV6, LATER_FRAGMENT, SCTP, TCP, UDP, ct_state

_UNTRACKED = ct_state(tracked=False)
_TRACKED = ct_state(tracked=True, invalid=False)
# By family: the packet's source and destination, then those of its connection's first packet.
_ENDS = {
    IPV4: (f.IPV4_SRC, f.IPV4_DST, f.CT_IPV4_SRC, f.CT_IPV4_DST),
    IPV6: (f.IPV6_SRC, f.IPV6_DST, f.CT_IPV6_SRC, f.CT_IPV6_DST),
}
_ICMP = {IPV4: (ICMPV4, f.ICMPV4_TYPE, f.ICMPV4_CODE), IPV6: (ICMPV6, f.ICMPV6_TYPE, f.ICMPV6_CODE)}


def _read_peer(eth_type: int) -> Iterator[Flow]:
    source, destination, client, server = _ENDS[eth_type]
    for arriving in (False, True):
        match = Match(eth_type=eth_type, arriving=arriving, ct_state=_UNTRACKED)
        yield Flow(
            t.READ_PEER, match, assign(ingress=arriving), load_address(source if arriving else destination)
        )
    for arriving, reply in product((False, True), repeat=2):
        state, ingress = ct_state(tracked=True, invalid=False, reply=reply), arriving != reply
        match = Match(eth_type=eth_type, arriving=arriving, ct_state=state)
        yield Flow(t.READ_PEER, match, assign(ingress=ingress), load_address(client if ingress else server))


def _read_service(eth_type: int) -> Iterator[Flow]:
    blank = assign(headless=False)

    def read(protocol: Field, *service: Action, priority: int = Priority.NORMAL, **match: Value) -> Flow:
        found = Match(eth_type=eth_type, **match)
        return Flow(t.READ_SERVICE, found, blank, Copy(protocol, f.PROTOCOL), service, priority=priority)

    icmp, icmp_type, icmp_code = _ICMP[eth_type]
    yield read(f.IP_PROTO, ct_state=_UNTRACKED, priority=Priority.FALLBACK)
    for number, port in ((TCP, f.TCP_DST), (UDP, f.UDP_DST), (SCTP, f.SCTP_DST)):
        yield read(f.IP_PROTO, Copy(port, f.SERVICE), ct_state=_UNTRACKED, ip_proto=number)
    message = Copy(icmp_code, f.SERVICE), Copy(icmp_type, f.MESSAGE_TYPE)
    yield read(f.IP_PROTO, *message, ct_state=_UNTRACKED, ip_proto=icmp)
    headless = assign(headless=True)
    yield read(f.IP_PROTO, *headless, fragment=LATER_FRAGMENT, priority=Priority.EXCEPTION)

    # Conntrack keeps ICMP's type and code where the source and destination ports would be.
    port_or_code = Copy(f.CT_TP_DST, f.SERVICE)
    yield read(f.CT_PROTO, port_or_code, ct_state=_TRACKED, priority=Priority.FALLBACK)
    yield read(f.CT_PROTO, port_or_code, Copy(f.CT_TP_SRC, f.MESSAGE_TYPE), ct_state=_TRACKED, ct_proto=icmp)
    # The userspace conntrack of Open vSwitch 3.1 does not keep SCTP's ports.
    for reply, port in ((False, f.SCTP_DST), (True, f.SCTP_SRC)):
        state = ct_state(tracked=True, invalid=False, reply=reply)
        yield read(f.IP_PROTO, Copy(port, f.SERVICE), ct_state=state, ip_proto=SCTP)


@app(Cloud)
def read_acl_fields(view: View, cloud: Cloud) -> Iterator[Parcel]:
    for eth_type in _ENDS:
        yield EVERY_NODE.gets(*_read_peer(eth_type), *_read_service(eth_type))
