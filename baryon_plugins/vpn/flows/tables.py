"""The tables of VPNs, and why they drop a packet.

out    router_in ▶ policy ▶ steer ▶ (gateway node) next_hop ▶ strongSwan ▶ egress ▶ fence ▶ external network
in     external network ▶ ingress ▶ strongSwan ▶ egress ▶ decrypted ▶ router_in ... ▶ screen ▶ next_hop
"""

from functools import partial

from controller.pipeline.drops import DropReason
from controller.pipeline.stages import FROM_GUEST, ROUTED, TO_GUEST, TO_ROUTER, stage
from controller.pipeline.table import Bridge, declare

PLUGIN = "vpn"
_ORDER = 50


class VpnReason(DropReason):
    VPN_DISABLED = "it is for a VPN connection that is disabled, or whose service is"
    VPN_NOT_RUNNING = "it is for a VPN connection whose service does not run"
    VPN_TUNNEL_DOWN = "it is for a VPN connection whose tunnel is down"
    VPN_NOT_ENCRYPTED = "only a VPN tunnel may carry it, and it is not encrypted"
    VPN_FENCED = "its VPN service's node sees none of its peers, and so is silent on the external network"


_table = partial(declare, Bridge.INTEGRATION, plugin=PLUGIN)
_ADDRESSES = "eth_type ipv4_src ipv4_dst ipv6_src ipv6_dst"

# fmt: off
POLICY = _table(
    168, "vpn_policy", "Before routing and NAT, choose the VPN service that must carry a packet, if any",
    matches=f"router {_ADDRESSES}", sets="exit", leads_to="vpn_steer router_in", miss=TO_ROUTER.name)
STEER = _table(
    169, "vpn_steer", "Pass the frame, unrouted, to the service's node, and there towards strongSwan",
    matches="exit", sets="to_outside eth_dst", leads_to="uplink next_hop", miss=VpnReason.VPN_NOT_RUNNING)
EGRESS = _table(
    170, "vpn_egress", "Let only a service's own IKE, ESP and answers onto the external network",
    matches="source eth_dst eth_type arp_spa ipv4_src ipv6_src ipv6_dst ip_proto icmpv4_type icmpv6_type "
            "fragment ttl",
    sets="mac", leads_to="vpn_decrypted vpn_fence", miss=VpnReason.VPN_NOT_ENCRYPTED)
DECRYPTED = _table(
    171, "vpn_decrypted", "Give the router what has left a tunnel, and drop what has found none",
    matches=f"source ip_proto {_ADDRESSES}", sets="router target from_outside from_uplink translated",
    leads_to="router_in", miss=VpnReason.VPN_TUNNEL_DOWN)
SCREEN = _table(
    172, "vpn_screen", "After NAT, drop what claims a peer's address and came through no tunnel",
    matches=f"router target {_ADDRESSES}", leads_to="next_hop", miss=ROUTED.name)
INGRESS = _table(
    173, "vpn_ingress", "Give a service only what the external network sends to its own address",
    matches="target eth_type ipv4_dst ipv6_dst", leads_to="deliver", miss=VpnReason.VPN_NOT_ENCRYPTED)
FENCE = _table(
    174, "vpn_fence", "Keep a service off the external network while its node sees none of its peers",
    matches="mac", leads_to="find_source", miss=FROM_GUEST.name)
# fmt: on

ENTERING_ROUTER = stage(POLICY, before=TO_ROUTER, order=_ORDER)
FROM_OUTSIDE = stage(SCREEN, before=ROUTED, order=_ORDER)
FROM_SERVICE = stage(EGRESS, before=FROM_GUEST, order=_ORDER)
TO_SERVICE = stage(INGRESS, before=TO_GUEST, order=_ORDER)
