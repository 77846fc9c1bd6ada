"""OpenStack's collections that the target may not serve. An import reads them to say what is left out.

Those of plugins are here too, since a plugin that is off is not loaded and cannot speak for itself.
"""

from typing import NamedTuple

from controller.model.declaration import KINDS
from controller.services.service import Registry

_OFF = "Its plugin is not switched on at the target."


class Unserved(NamedTuple):
    kind: str
    # Below /v2.0/.
    path: str
    # Around the list in a reply.
    key: str
    reason: str = "Baryon does not offer this."
    # As in an ImportStep.
    made_when_listed: bool = False
    guards: tuple[str, ...] = ()


_COLLECTIONS = (
    Unserved("trunk", "trunks", "trunks", _OFF),
    Unserved("vpnservice", "vpn/vpnservices", "vpnservices", _OFF),
    Unserved("ipsec_site_connection", "vpn/ipsec-site-connections", "ipsec_site_connections", _OFF),
    Unserved("ikepolicy", "vpn/ikepolicies", "ikepolicies", _OFF),
    Unserved("ipsecpolicy", "vpn/ipsecpolicies", "ipsecpolicies", _OFF),
    Unserved("endpoint_group", "vpn/endpoint-groups", "endpoint_groups", _OFF),
    Unserved("bgpvpn", "bgpvpn/bgpvpns", "bgpvpns"),
    Unserved("port_chain", "sfc/port_chains", "port_chains"),
    Unserved("tap_service", "taas/tap_services", "tap_services"),
    Unserved("tap_flow", "taas/tap_flows", "tap_flows"),
    Unserved("tap_mirror", "taas/tap_mirrors", "tap_mirrors"),
    Unserved("l2_gateway", "l2-gateways", "l2_gateways"),
    Unserved("local_ip", "local_ips", "local_ips"),
    Unserved("ndp_proxy", "ndp_proxies", "ndp_proxies"),
    Unserved("network_segment_range", "network_segment_ranges", "network_segment_ranges"),
    Unserved("flavor", "flavors", "flavors", _OFF),
    Unserved("qos_policy", "qos/policies", "policies", _OFF),
    Unserved(
        "firewall_group",
        "fwaas/firewall_groups",
        "firewall_groups",
        _OFF,
        made_when_listed=True,
        guards=("ports",),
    ),
    Unserved("firewall_policy", "fwaas/firewall_policies", "firewall_policies", _OFF),
    Unserved("firewall_rule", "fwaas/firewall_rules", "firewall_rules", _OFF),
    Unserved("metering_label", "metering/metering-labels", "metering_labels", _OFF),
    Unserved("bgp_speaker", "bgp-speakers", "bgp_speakers", _OFF),
    Unserved("bgp_peer", "bgp-peers", "bgp_peers", _OFF),
)


def unserved(registry: Registry) -> list[Unserved]:
    served = {KINDS[model].singular for model in registry.services}
    return [each for each in _COLLECTIONS if each.kind not in served]
