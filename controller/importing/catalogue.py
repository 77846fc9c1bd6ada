"""Which collections an import reads, and the order in which it recreates them."""

import re
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from controller.apps.loadbalancer.model import LoadBalancer, Member
from controller.model.declaration import KINDS, Attribute
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import Port
from controller.model.quota import Quota
from controller.model.rbac_policy import RbacPolicy
from controller.model.router import Router
from controller.model.security_group import AddressGroup, DefaultSecurityGroupRule, SecurityGroup
from controller.model.subnet import Subnet
from controller.services.service import Registry, Service
from controller.services.sharing import SharingService

_ROOT = "/v2.0/"
# By the path of a collection that the target does not serve: the name of its list, and of one in it.
_UNOFFERED = {
    "trunks": ("trunks", "trunk"),
    "vpn/vpnservices": ("vpnservices", "vpnservice"),
    "vpn/ipsec-site-connections": ("ipsec_site_connections", "ipsec_site_connection"),
    "vpn/ikepolicies": ("ikepolicies", "ikepolicy"),
    "vpn/ipsecpolicies": ("ipsecpolicies", "ipsecpolicy"),
    "vpn/endpoint-groups": ("endpoint_groups", "endpoint_group"),
    "bgpvpn/bgpvpns": ("bgpvpns", "bgpvpn"),
    "sfc/port_chains": ("port_chains", "port_chain"),
    "taas/tap_services": ("tap_services", "tap_service"),
    "taas/tap_flows": ("tap_flows", "tap_flow"),
    "taas/tap_mirrors": ("tap_mirrors", "tap_mirror"),
    "l2-gateways": ("l2_gateways", "l2_gateway"),
    "log/logs": ("logs", "log"),
    "local_ips": ("local_ips", "local_ip"),
    "ndp_proxies": ("ndp_proxies", "ndp_proxy"),
    "network_segment_ranges": ("network_segment_ranges", "network_segment_range"),
    "flavors": ("flavors", "flavor"),
    "lbaas/l7policies": ("l7policies", "l7policy"),
}
# The same for what a plugin would serve, were it switched on.
_OF_PLUGINS = {
    "qos/policies": ("policies", "qos_policy"),
    "fwaas/firewall_groups": ("firewall_groups", "firewall_group"),
    "fwaas/firewall_policies": ("firewall_policies", "firewall_policy"),
    "fwaas/firewall_rules": ("firewall_rules", "firewall_rule"),
    "metering/metering-labels": ("metering_labels", "metering_label"),
    "bgp-speakers": ("bgp_speakers", "bgp_speaker"),
    "bgp-peers": ("bgp_peers", "bgp_peer"),
}
# What must come first, besides what a kind's fields refer to.
_AFTER: dict[type[Any], tuple[type[Any], ...]] = {
    DefaultSecurityGroupRule: (SecurityGroup, AddressGroup),
    # A project's first network would make it a default group.
    Network: (SecurityGroup, DefaultSecurityGroupRule),
    # Policies make networks external.
    Subnet: (RbacPolicy,),
    Port: (Router,),
    FloatingIp: (LoadBalancer,),
    Member: (Subnet,),
}


@dataclass(frozen=True)
class Collection:
    kind: str
    path: str
    # Around the list in a reply.
    key: str
    # Of the endpoint in the source's catalog.
    service_type: str
    # For a nested one, the parent's kind and the field that names it in the path.
    parent: str = ""
    parent_field: str = ""


def carried(registry: Registry) -> list[type[Service[Any]]]:
    """Each comes after all that it needs."""
    services = {
        model: service
        for model, service in registry.services.items()
        if ("create" in service.operations or model is Quota) and not KINDS[model].view and _path(service)
    }
    by_plural = {KINDS[model].plural: model for model in services}
    needs = {
        model: [
            *(by_plural[name] for field in KINDS[model].attributes.values() for name in _targets(field)),
            *_AFTER.get(model, ()),
        ]
        for model in services
    }
    needs[Router].remove(Port)  # its gateway is set once the ports are there
    needs[RbacPolicy] += [model for model in services if issubclass(services[model], SharingService)]
    return [services[model] for model in TopologicalSorter(needs).static_order()]


def unserved(registry: Registry) -> dict[str, str]:
    """By kind, why the target cannot take it."""
    served = {KINDS[model].singular for model in registry.services}
    reasons = {kind: "Baryon does not offer this." for _, kind in _UNOFFERED.values()}
    reasons |= {kind: "Its plugin is not switched on at the target." for _, kind in _OF_PLUGINS.values()}
    return {kind: reason for kind, reason in reasons.items() if kind not in served}


def collections(registry: Registry) -> list[Collection]:
    """A parent comes before what is nested in it."""
    found, singulars = [], {kind.plural: kind.singular for kind in KINDS.values()}
    for service in carried(registry):
        kind, path = KINDS[service.model], _path(service)
        field = "".join(re.findall(r"\{(\w+)\}", path))
        parent = singulars[kind.attributes[field].references or ""] if field else ""
        key = service.wrappers[1] if service.wrappers else kind.plural
        found.append(Collection(kind.singular, path, key, _service_type(path), parent, field))
    lacking = unserved(registry)
    return found + [
        Collection(kind, _ROOT + path, key, _service_type(_ROOT + path))
        for path, (key, kind) in (_UNOFFERED | _OF_PLUGINS).items()
        if kind in lacking
    ]


def _path(service: type[Service[Any]]) -> str:
    return next((path for path in service.paths if path.startswith(_ROOT)), "")


def _service_type(path: str) -> str:
    return "load-balancer" if "/lbaas/" in path else "network"


def _targets(field: Attribute) -> list[str]:
    return [field.references] if field.references else [*field.rows.references.values()] if field.rows else []
