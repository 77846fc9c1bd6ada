"""What a trace says of VPNs."""

from baryon_plugins.vpn.flows.tables import SCREEN, VpnReason
from baryon_plugins.vpn.flows.tunnels import tunnel_for
from baryon_plugins.vpn.model import OWNER, IPsecSiteConnection, VPNService
from controller.debug.names import Names
from controller.debug.trace.causes import OPERATORS_MATTER, Why
from controller.debug.trace.packet import DESTINATION, SOURCE, Packet
from controller.debug.trace.reasons import Explainers, Scene
from controller.model.derived import Verdict
from controller.model.port import Port
from controller.model.resource import ACTIVE, ERROR


def _connection(names: Names, router_id: str, local: str, remote: str) -> IPsecSiteConnection | None:
    tunnel = tunnel_for(names.view, router_id, local, remote)
    return names.view.need(IPsecSiteConnection, tunnel.id) if tunnel else None


def _why_down(names: Names, connection: IPsecSiteConnection) -> Why | None:
    service = names.view.need(VPNService, connection.vpnservice_id)
    for part, command in ((connection, "ipsec site connection"), (service, "service")):
        if not part.admin_state_up:
            fix = f"openstack vpn {command} set --enable {names.word(part)}"
            return Why(f"only {names.of(connection)} may carry it, and {names.of(part)} is disabled", fix)
    verdict = names.view.get(Verdict, connection.id)
    status, reason = (
        (verdict.status, verdict.reason) if verdict else (connection.status, connection.status_reason)
    )
    if status == ACTIVE:
        return None
    because = f"only {names.of(connection)} may carry it, and that is {status}"
    return Why(f"{because}: {reason}" if reason and names.sees(connection) else because)


def _not_carried(scene: Scene) -> Why:
    ends = scene.packet.address(SOURCE), scene.packet.address(DESTINATION)
    connection = scene.router and _connection(scene.names, scene.router.id, *ends)
    why = connection and _why_down(scene.names, connection)
    return why or Why(VpnReason.VPN_NOT_RUNNING.value)


def _not_encrypted(scene: Scene) -> Why:
    ends = scene.packet.address(DESTINATION), scene.packet.address(SOURCE)
    router = scene.router if scene.visit.table is SCREEN else None
    if connection := router and _connection(scene.names, router.id, *ends):
        return Why(f"it comes in the clear from {ends[1]}, which lies behind {scene.names.of(connection)}")
    return Why(VpnReason.VPN_NOT_ENCRYPTED.value)


def carry(names: Names, port: Port, packet: Packet) -> Why | str | None:
    """What strongSwan does with a packet that the flows have handed it."""
    service = names.view.get(VPNService, port.device_id) if port.device_owner == OWNER else None
    ends = packet.address(SOURCE), packet.address(DESTINATION)
    if not (connection := service and _connection(names, service.router_id, *ends)):
        return None
    # The shim has failed, and so cannot tell. Its daemon may well run.
    if (verdict := names.view.get(Verdict, port.device_id)) and verdict.status == ERROR:
        unknown = f"{names.of(connection)} encrypts it if its tunnel is still up, and else drops it"
        return f"{unknown}; which is not known, because {names.of(service)} is in ERROR"
    if why := _why_down(names, connection):
        return why._replace(reason=VpnReason.VPN_TUNNEL_DOWN.name.lower())
    peer = connection.peer_address if names.sees(connection) else "its peer"
    return f"{names.of(connection)} encrypts it for {peer}; the rest is up to that site"


EXPLAINERS: Explainers = {
    VpnReason.VPN_DISABLED: _not_carried,
    VpnReason.VPN_NOT_RUNNING: _not_carried,
    VpnReason.VPN_NOT_ENCRYPTED: _not_encrypted,
    VpnReason.VPN_FENCED: lambda scene: Why(
        VpnReason.VPN_FENCED.value if scene.names.for_admin else OPERATORS_MATTER
    ),
}
