"""Which routes each speaker announces."""

from baryon_plugins.bgp.model import Advert, BgpSpeaker
from controller.model.router import Router
from controller.model.router_port import Role, RouterAddress, RouterPort
from controller.model.subnet import Subnet
from controller.pipeline.program import Index, View, rule

_SPEAKING = Index(BgpSpeaker, lambda speaker: [None] if speaker.networks else [], lambda speaker: "")
_SPEAKERS_BY_NETWORK = Index(BgpSpeaker, lambda speaker: speaker.networks)
_ADVERTS_BY_ROUTE = Index(Advert, lambda advert: advert.next_hops)


@rule(Advert, RouterPort)
def advertise(view: View, port_id: str) -> Advert | None:
    if not view.find(_SPEAKING, None):
        return None
    port = view.need(RouterPort, port_id)
    gateway = view.need(RouterPort, view.need(Router, port.router_id).gw_port_id or "")
    next_hops = {
        (speaker.id, destination): outside.ip_address
        for speaker in view.all(_SPEAKERS_BY_NETWORK, gateway.network_id)
        if (outside := gateway.address(speaker.ip_version))
        for destination in _destinations(speaker, port, outside)
    }
    if not next_hops:
        return None
    default_for = frozenset(
        each.cidr
        for each in port.addresses
        if each.subnet_id and view.need(Subnet, each.subnet_id).gateway_ip == each.ip_address
    )
    return Advert(id=port.id, gateway_port_id=gateway.id, next_hops=next_hops, default_for=default_for)


def _destinations(speaker: BgpSpeaker, port: RouterPort, outside: RouterAddress) -> list[str]:
    addresses = [each for each in port.addresses if each.version == outside.version]
    if port.role is Role.FLOATING and speaker.advertise_floating_ip_host_routes:
        return [f"{each.ip_address}/32" for each in addresses]
    if port.role is Role.INTERFACE and speaker.advertise_tenant_networks and outside.scope:
        return [each.cidr for each in addresses if each.scope == outside.scope]
    return []


def next_hop(view: View, speaker_id: str, destination: str) -> str | None:
    """Of several routers on a subnet, the one by which its guests answer."""
    route = speaker_id, destination
    rivals = view.all(_ADVERTS_BY_ROUTE, route)
    return max(rivals, key=lambda each: destination in each.default_for).next_hops[route] if rivals else None
