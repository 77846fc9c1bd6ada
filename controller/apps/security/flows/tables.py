"""The tables of port security and security groups, and why they drop a packet."""

from functools import partial

from controller.pipeline.drops import DropReason, Reason
from controller.pipeline.table import Bridge, declare


class FilterReason(DropReason):
    FORGED_SOURCE = "it claims a MAC or an address that is neither its port's nor an allowed pair's"
    ROGUE_SERVER = "a port with port security may not act as a DHCP server or a router"
    NO_EGRESS_RULE = "no egress rule of the port's security groups allows its connection"
    NO_INGRESS_RULE = "no ingress rule of the port's security groups allows its connection"


_int = partial(declare, Bridge.INTEGRATION)

# fmt: off
EGRESS = _int(
    11, "egress", "Stop what is forged, pass what every instance needs, and track the rest if it is unicast",
    matches="forged network zone eth_dst eth_type ipv4_dst ipv6_dst ttl ip_proto udp_src udp_dst icmpv6_type",
    sets="fragment_check", leads_to="denied find_source acl_verdict", miss=Reason.NOT_IP)
ACL_VERDICT = _int(
    80, "acl_verdict", "In both directions: drop what conntrack finds invalid, and put the rest to the rules",
    matches="ct_state eth_type ip_proto fragment fragment_check source guest",
    sets="packet_in fragment_check",
    leads_to="check_zone acl_verdict read_peer read_service rules to_controller")
DENIED = _int(
    83, "denied", "Drop the packet, and count it for its port",
    matches="guest forged ingress arriving flooded", sets="outlet", miss=Reason.PORT_CLOSED)
COMMITTED = _int(
    84, "committed", "Hand the instance a datagram whose every fragment was allowed",
    matches="ct_state eth_type fragment fragment_check", sets="fragment_check",
    leads_to="check_zone committed", miss=Reason.INVALID_CONNECTION)
ALLOWED_SOURCE = _int(
    210, "allowed_source", "Look-up: the sources that an instance may claim. Any other sets `forged`",
    matches="guest mac family address", sets="forged mac")
# fmt: on
