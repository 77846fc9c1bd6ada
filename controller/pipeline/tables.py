"""The map of the pipeline."""

from functools import partial

from controller.pipeline.drops import Reason
from controller.pipeline.table import Bridge, declare

_int = partial(declare, Bridge.INTEGRATION)
_tun = partial(declare, Bridge.TUNNEL)

# fmt: off
CLASSIFY = _int(
    0, "classify", "Name the network and the port that a frame came from",
    matches="in_port vlan", sets="network source from_uplink", leads_to="find_source",
    miss=Reason.UNKNOWN_PORT)
FIND_SOURCE = _int(
    30, "find_source", "Ask whether the sender's MAC is a port's",
    sets="mac", leads_to="mac_book learn_source")
LEARN_SOURCE = _int(
    31, "learn_source", "Learn where a MAC that is no port's lives",
    matches="network target", leads_to="arp_responder", miss="arp_responder")
ARP_RESPONDER = _int(
    40, "arp_responder", "Look up the address that a local guest asks for",
    matches="eth_dst eth_type arp_op arp_tpa from_uplink source", sets="mac address",
    leads_to="address_book arp_reply switch", miss="switch")
ARP_REPLY = _int(
    41, "arp_reply", "Turn the request into its reply if the address is known",
    matches="eth_type mac", sets="eth_src eth_dst arp_op arp_sha arp_tha arp_spa arp_tpa", leads_to="switch")
SWITCH = _int(
    50, "switch", "Find the port that owns the destination MAC",
    matches="eth_dst", sets="mac target", leads_to="learned_macs mac_book deliver flood")
DELIVER = _int(
    51, "deliver", "Hand the frame to its port if that is here",
    matches="target", leads_to="flood", miss="uplink")
FLOOD = _int(
    52, "flood", "Copy the frame to local ports, and to the uplink unless it came from there",
    matches="from_uplink", sets="target", leads_to="flood_ports uplink")
FLOOD_PORTS = _int(
    53, "flood_ports", "A network's local ports, in lists of bounded length",
    matches="network flood_list from_uplink", sets="flood_list", leads_to="flood_ports")
UPLINK = _int(
    60, "uplink", "Tag the frame with its local VLAN and pass it to br-tun or a provider bridge",
    matches="network from_uplink target", sets="vlan", miss=Reason.NO_UPLINK)
MAC_BOOK = _int(
    200, "mac_book", "Look-up: a MAC's port",
    matches="network mac", sets="target")
LEARNED_MACS = _int(
    201, "learned_macs", "Look-up, filled by the switch: where a MAC was last seen")
ADDRESS_BOOK = _int(
    202, "address_book", "Look-up: a fixed address's MAC",
    matches="network address", sets="mac")

TUNNEL_CLASSIFY = _tun(
    0, "tunnel_classify", "Tell frames of br-int from those of a tunnel, and name the former's network",
    matches="in_port vlan", sets="network source tunnel_key", leads_to="find_endpoint check_peer",
    miss=Reason.UNKNOWN_VLAN)
CHECK_PEER = _tun(
    10, "check_peer", "Accept tunnel packets from nodes only",
    matches="tunnel_src", leads_to="tunnel_key", miss=Reason.UNKNOWN_PEER)
TUNNEL_KEY = _tun(
    11, "tunnel_key", "Turn a tunnel key into its network and local VLAN",
    matches="in_port vlan tunnel_key", sets="network vlan mac", leads_to="endpoint_book learn_endpoint",
    miss=Reason.UNKNOWN_TUNNEL_KEY)
LEARN_ENDPOINT = _tun(
    12, "learn_endpoint", "Learn the node behind a MAC that is no port's",
    matches="network target tunnel_src", leads_to="to_integration", miss="to_integration")
TO_INTEGRATION = _tun(
    13, "to_integration", "Pass the frame to br-int")
FIND_ENDPOINT = _tun(
    20, "find_endpoint", "Find the node that owns the destination MAC",
    matches="eth_dst", sets="mac", leads_to="learned_endpoints endpoint_book to_endpoint flood_endpoints")
TO_ENDPOINT = _tun(
    21, "to_endpoint", "Send the frame to that node",
    matches="target", sets="tunnel_dst", leads_to="flood_endpoints")
FLOOD_ENDPOINTS = _tun(
    22, "flood_endpoints", "Copy the frame to each other node with a port on the network",
    matches="network eth_dst", sets="tunnel_dst", miss=Reason.NO_PEERS)
ENDPOINT_BOOK = _tun(
    200, "endpoint_book", "Look-up: a MAC's node",
    matches="network mac", sets="target")
LEARNED_ENDPOINTS = _tun(
    201, "learned_endpoints", "Look-up, filled by the switch: the node where a MAC was last seen")

PROVIDER = declare(
    Bridge.PROVIDER, 0, "provider", "Turn a local VLAN into the provider's, then switch as the bridge does",
    matches="in_port vlan", sets="vlan")
# fmt: on
