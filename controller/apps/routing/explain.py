"""What a trace says of routers."""

from ipaddress import ip_network

from controller.apps.routing.flows.tables import CHOOSE_HOP, RouterReason
from controller.debug.names import Names
from controller.debug.trace import hosts
from controller.debug.trace.causes import OPERATORS_MATTER, Why, join_command, why_down, why_nobody
from controller.debug.trace.packet import DESTINATION, DESTINATION_PORT
from controller.debug.trace.reasons import Explainers, Scene, saying
from controller.debug.trace.tables import Visit
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router import Router
from controller.pipeline import fields as f
from controller.pipeline.actions import DecrementTtl, Set
from controller.pipeline.addresses import address_text
from controller.pipeline.drops import Reason
from controller.pipeline.indexes import FORWARDINGS, PORTS_BY_DEVICE, PORTS_WITH_ADDRESS, WIRED_NETWORKS
from controller.pipeline.values import BEHIND_NAT


def _no_route(scene: Scene) -> Why:
    names, router, request = scene.names, scene.router, scene.request
    because = scene.say("{router} has no route to {destination}")
    if router is None:
        return Why(because)
    wanted = request.sender.port if scene.packet.is_reply else request.target
    address = scene.packet.address(DESTINATION)
    for port in names.view.all(PORTS_BY_DEVICE, router.id):
        if hosts.subnet_with(names.view, port.network_id, address) and (why := why_down(names, port)):
            return why
    owners = [wanted] if wanted else names.view.all(PORTS_WITH_ADDRESS, address)
    for port in (each for each in owners if each.project_id == router.project_id):
        if subnet := hosts.subnet_with(names.view, port.network_id, address):
            return Why(because, join_command(names, router, subnet))
    if router.gw_port_id or wanted:
        route = f"destination={ip_network(address)},gateway=NEXT_HOP"
        return Why(because, f"openstack router add route --route {route} {names.word(router)}")
    external = next(
        (names.word(each) for each in names.view.all(WIRED_NETWORKS, None) if each.external), "NETWORK"
    )
    return Why(
        f"{because}, and no gateway",
        f"openstack router set --external-gateway {external} {names.word(router)}",
    )


def _other_scope(scene: Scene) -> Why:
    if scene.packet[f.SCOPE] != BEHIND_NAT:
        return Why(
            scene.say("{router} does not forward from {network} to {exit}, which is in another address scope")
        )
    names, outside, target = scene.names, scene.network_of(f.TARGET), scene.request.target
    fix = f"openstack floating ip create --port {names.word(target) if target else 'PORT'} "
    because = scene.say("{destination} is behind the source NAT of {router}, and needs a floating IP")
    return Why(because, fix + names.word(outside) if outside else "")


def _no_gateway(scene: Scene) -> Why:
    if not scene.names.for_admin:
        return Why(OPERATORS_MATTER)
    because = "no gateway node reaches both {network} and the external network of {router}"
    return Why(
        scene.say(because) if scene.router else Reason.NO_GATEWAY.value, "baryon node set NODE --gateway"
    )


def _unknown_neighbour(scene: Scene) -> Why:
    network, address = scene.network_of(f.EXIT), address_text(scene.packet[f.ADDRESS])
    why = why_nobody(scene.names, network, address) if network else Why(Reason.UNKNOWN_NEIGHBOUR.value)
    if address == scene.packet.address(DESTINATION):
        return why._replace(reason="")
    return Why(
        scene.say("the route of {router} to {destination} leads to ") + f"{address}, and {why.because}",
        why.fix,
    )


def _too_big(scene: Scene) -> Why:
    network = scene.network_of(f.EXIT)
    mtu = f" of {network.mtu}" if network else ""
    because = f"its {scene.packet.size} bytes are more than the MTU{mtu} of "
    unless = " (without the DF bit, it would go on in fragments)" if scene.packet.version == 4 else ""
    return Why(because + scene.say("{exit}, behind {router}") + unless)


def _no_listener(scene: Scene) -> Why:
    names, port = scene.names, scene.port(f.TARGET)
    floating = names.view.get(FloatingIp, port.device_id) if port else None
    if floating is None:
        return Why(scene.say("{destination} is an address of {router}, which answers only ping"))
    protocol, number = scene.packet.protocol, scene.packet[DESTINATION_PORT]
    if protocol not in ("tcp", "udp"):
        return Why(f"{names.of(floating)} has port forwardings, which carry only TCP and UDP")
    for each in names.view.all(FORWARDINGS, floating.id):
        behind = names.view.need(Port, each.internal_port_id)
        if each.protocol == protocol and number in each.external_ports and (why := why_down(names, behind)):
            return why
    return Why(
        f"{names.of(floating)} has no port forwarding for {protocol}/{number}",
        f"openstack floating ip port forwarding create --protocol {protocol} "
        f"--external-protocol-port {number} --port PORT --internal-ip-address ADDRESS "
        f"--internal-protocol-port {number} {names.word(floating)}",
    )


def narrate(names: Names, visit: Visit) -> str:
    if visit.flow and visit.table is CHOOSE_HOP:
        sets = (each for each in visit.flow.actions if isinstance(each, Set))
        hop = next((address_text(each.value) for each in sets if each.field is f.ADDRESS), "none")
        spreads = "spreads connections over its working next hops, and this one is taken to go by"
        return f"{names.of(names.by_key(Router, visit.packet[f.ROUTER]))} {spreads} {hop}"
    if not (visit.flow and DecrementTtl() in visit.flow.actions):
        return ""
    router = names.by_key(Router, visit.packet[f.ROUTER])
    network = names.by_key(Network, visit.packet[f.NETWORK])
    return f"{names.of(router)} routes it to {names.of(network)}"


EXPLAINERS: Explainers = {
    RouterReason.NO_ROUTE: _no_route,
    RouterReason.OTHER_SCOPE: _other_scope,
    Reason.NO_GATEWAY: _no_gateway,
    RouterReason.FENCED: lambda scene: Why(
        RouterReason.FENCED.value if scene.names.for_admin else OPERATORS_MATTER
    ),
    Reason.UNKNOWN_NEIGHBOUR: _unknown_neighbour,
    Reason.TOO_BIG: _too_big,
    RouterReason.NO_LISTENER: _no_listener,
    RouterReason.EXPIRED: saying("its TTL ran out at {router}: the routes to {destination} form a loop"),
    Reason.NOT_ROUTABLE: saying("{router} does not forward from {source} to {destination}"),
    RouterReason.NOT_TRANSLATABLE: saying("the NAT of {router} has seen no connection that it belongs to"),
}
