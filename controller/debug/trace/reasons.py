"""Why a packet was dropped, in the user's names, and the command that would mend it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_network

from controller.debug.indexes import (
    PORTS_BY_DEVICE,
    PORTS_WITH_ADDRESS,
    WIRED_NETWORKS,
)
from controller.debug.names import Names
from controller.debug.trace import hosts
from controller.debug.trace.causes import OPERATORS_MATTER, Why, join_command, why_down, why_nobody
from controller.debug.trace.packet import DESTINATION, DESTINATION_PORT, SOURCE, Packet
from controller.debug.trace.request import PROTOCOLS, TraceRequest
from controller.debug.trace.tables import Visit
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router import Router
from controller.model.security_group import SecurityGroup
from controller.pipeline import fields as f
from controller.pipeline.addresses import address_text
from controller.pipeline.drops import DropReason, Reason
from controller.pipeline.router_indexes import FORWARDINGS
from controller.pipeline.tables import METADATA_SERVER
from controller.pipeline.values import BEHIND_NAT
from controller.plugin import Plugins


@dataclass(frozen=True, slots=True)
class Scene:
    """The moment of a drop. The registers say whose packet it was, and where it was going."""

    names: Names
    question: TraceRequest
    visit: Visit
    # Its way there.
    earlier: Sequence[Visit] = ()

    @property
    def packet(self) -> Packet:
        return self.visit.packet

    @property
    def router(self) -> Router | None:
        return self.names.by_key(Router, self.packet[f.ROUTER])

    def port(self, register: f.Field) -> Port | None:
        return self.names.by_key(Port, self.packet[register])

    def network_of(self, register: f.Field) -> Network | None:
        port = self.port(register)
        return self.names.view.get(Network, port.network_id) if port else None

    def say(self, template: str) -> str:
        """`{router}`, `{source}`, `{destination}`, `{network}`, `{guest}` and `{exit}` are filled in."""
        of, packet = self.names.of, self.packet
        return template.format(
            router=of(self.router),
            source=packet.address(SOURCE),
            destination=packet.address(DESTINATION),
            network=of(self.names.by_key(Network, packet[f.NETWORK])),
            guest=of(self.port(f.GUEST)),
            exit=of(self.network_of(f.EXIT)),
        )


def _no_rule(scene: Scene) -> Why:
    names, packet, port = scene.names, scene.packet, scene.port(f.GUEST)
    direction, way = ("ingress", "from") if packet[f.INGRESS] else ("egress", "to")
    peer, number = address_text(packet[f.ADDRESS]), packet[f.SERVICE]
    protocol = next((name for name, code in PROTOCOLS.items() if code == packet[f.PROTOCOL]), "icmp")
    traffic = protocol if packet.is_icmp else f"{protocol}/{number}"
    if port is None or not names.sees(port):
        return Why(scene.say("the security groups of {guest} do not allow it"))
    groups = [names.view.need(SecurityGroup, each) for each in port.security_groups]
    if not groups:
        fix = f"openstack port set --security-group GROUP {names.word(port)}"
        return Why(f"{names.of(port)} has port security and no security group", fix)
    options = [
        f"--{direction}",
        f"--protocol {'ipv6-icmp' if packet.is_icmp and packet.version == 6 else protocol}",
    ]
    options += [] if packet.is_icmp else [f"--dst-port {number}"]
    options += ["--ethertype IPv6"] if packet.version == 6 else []
    options += [f"--remote-ip {ip_network(peer)}"]
    if packet.is_reply and not any(group.stateful for group in groups) and not packet.is_icmp:
        # A stateless group sees the reply go to whichever port the client chose.
        options.remove(f"--dst-port {number}")
    owners = f"{' or '.join(map(names.of, groups))} on {names.of(port)}"
    return Why(
        f"no {direction} rule of {owners} allows {traffic} {way} {peer}",
        f"openstack security group rule create {' '.join(options)} {names.word(groups[0])}",
    )


def _forged(scene: Scene) -> Why:
    port = scene.port(f.GUEST)
    fix = f"openstack port set --allowed-address ip-address={scene.packet.address(SOURCE)} "
    return Why(
        scene.say("{guest} may not use the source {source}"), fix + scene.names.word(port) if port else ""
    )


def _rogue(scene: Scene) -> Why:
    port = scene.port(f.GUEST)
    fix = (
        f"openstack port set --no-security-group --disable-port-security {scene.names.word(port)}"
        if port
        else ""
    )
    return Why(scene.say("{guest} has port security, so it may not act as a DHCP server or a router"), fix)


def _closed(scene: Scene) -> Why:
    flow = scene.visit.flow
    port = scene.names.view.get(Port, flow.sources[0].origin.resource_id) if flow else None
    return (port and why_down(scene.names, port)) or _in_general(scene.names, Reason.PORT_CLOSED)


def _no_route(scene: Scene) -> Why:
    names, router, question = scene.names, scene.router, scene.question
    because = scene.say("{router} has no route to {destination}")
    if router is None:
        return Why(because)
    wanted = question.sender.port if scene.packet.is_reply else question.target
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
    names, outside, target = scene.names, scene.network_of(f.TARGET), scene.question.target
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
    return Why(
        f"its {scene.packet.size} bytes are more than the MTU{mtu} of " + scene.say("{exit}, behind {router}")
    )


def _no_listener(scene: Scene) -> Why:
    port = scene.port(f.TARGET)
    floating = scene.names.view.get(FloatingIp, port.device_id) if port else None
    if floating is None:
        return Why(scene.say("{destination} is an address of {router}, which answers only ping"))
    protocol, number = scene.question.traffic.partition("/")[0], scene.packet[DESTINATION_PORT]
    for each in scene.names.view.all(FORWARDINGS, floating.id):
        behind = scene.names.view.need(Port, each.internal_port_id)
        if (each.protocol, each.external_port) == (protocol, number) and (
            why := why_down(scene.names, behind)
        ):
            return why
    return Why(
        f"{scene.names.of(floating)} has no port forwarding for {scene.question.traffic}",
        f"openstack floating ip port forwarding create --protocol {protocol} "
        f"--external-protocol-port {number} --port PORT --internal-ip-address ADDRESS "
        f"--internal-protocol-port {number} {scene.names.word(floating)}",
    )


def _no_metadata(scene: Scene) -> Why:
    names, sender = scene.names, scene.question.sender
    subnet = hosts.subnet_with(names.view, sender.network.id, sender.address)
    if subnet and not subnet.enable_dhcp:
        because = f"{names.of(subnet)} has DHCP off, and metadata is served with DHCP"
        return Why(because, f"openstack subnet set --dhcp {names.word(subnet)}")
    if scene.visit.table is METADATA_SERVER:
        return Why(scene.say("no shim serves {network}") if names.for_admin else OPERATORS_MATTER)
    return Why(scene.say("metadata is served only to a port's fixed address, which {source} is not"))


def _saying(template: str) -> Callable[[Scene], Why]:
    return lambda scene: Why(scene.say(template))


# The other reasons say all that there is to say themselves, and concern the nodes.
EXPLAINERS: dict[DropReason, Callable[[Scene], Why]] = {
    Reason.NO_INGRESS_RULE: _no_rule,
    Reason.NO_EGRESS_RULE: _no_rule,
    Reason.FORGED_SOURCE: _forged,
    Reason.ROGUE_SERVER: _rogue,
    Reason.PORT_CLOSED: _closed,
    Reason.NO_ROUTE: _no_route,
    Reason.OTHER_SCOPE: _other_scope,
    Reason.NO_GATEWAY: _no_gateway,
    Reason.UNKNOWN_NEIGHBOUR: _unknown_neighbour,
    Reason.TOO_BIG: _too_big,
    Reason.NO_LISTENER: _no_listener,
    Reason.NO_METADATA: _no_metadata,
    Reason.EXPIRED: _saying("its TTL ran out at {router}: the routes to {destination} form a loop"),
    Reason.NOT_ROUTABLE: _saying("{router} does not forward from {source} to {destination}"),
    Reason.INVALID_CONNECTION: _saying(
        "{guest} has seen no connection between {source} and {destination} start"
    ),
    Reason.NOT_TRANSLATABLE: _saying("the NAT of {router} has seen no connection that it belongs to"),
}


def _in_general(names: Names, reason: DropReason) -> Why:
    return Why(OPERATORS_MATTER if isinstance(reason, Reason) and not names.for_admin else reason.value)


def explain(plugins: Plugins, scene: Scene, reason: DropReason) -> Why:
    explainers = EXPLAINERS | plugins.explainers
    why = explainers[reason](scene) if reason in explainers else _in_general(scene.names, reason)
    return why._replace(reason=why.reason or reason.name.lower())
