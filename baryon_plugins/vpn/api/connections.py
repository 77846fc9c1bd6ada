"""The rules of site connections."""

from ipaddress import ip_address, ip_network
from itertools import product

from baryon_plugins.vpn.api.policies import OPERATIONS, merged
from baryon_plugins.vpn.api.services import require_routed
from baryon_plugins.vpn.model import (
    CIDR,
    MAX_PAIRS,
    SUBNET,
    IKEPolicy,
    IPsecPolicy,
    IPsecSiteConnection,
    VPNEndpointGroup,
    VPNService,
)
from baryon_plugins.vpn.values import BI_DIRECTIONAL, Dpd, version_of
from controller.ipam.layout import overlap
from controller.model.errors import BadRequest, Conflict, InvalidInput
from controller.model.network import SMALLEST_MTU
from controller.model.port import FixedIpRequest, Port
from controller.model.router import Router
from controller.model.subnet import Subnet
from controller.services.service import Service
from controller.services.validation import Values

# What connections that share an IKE association must have in common.
_AGREED = ("ike_version", "phase1_negotiation_mode", "encryption_algorithm", "auth_algorithm", "pfs")


class ConnectionService(Service[IPsecSiteConnection]):
    model = IPsecSiteConnection
    paths = ("/v2.0/vpn/ipsec-site-connections",)
    operations = OPERATIONS

    def build(self, values: Values) -> IPsecSiteConnection:
        self.context.service(IKEPolicy).get(values["ikepolicy_id"])
        self.context.service(IPsecPolicy).get(values["ipsecpolicy_id"])
        return super().build(merged(values, "dpd", Dpd()))

    def revise(self, old: IPsecSiteConnection, values: Values) -> IPsecSiteConnection:
        return super().revise(old, merged(values, "dpd", old.dpd))

    def checked(self, connection: IPsecSiteConnection) -> IPsecSiteConnection:
        service = self.context.service(VPNService).get_to_change(connection.vpnservice_id)
        subnet_ids, peer_cidrs = self._endpoints(connection, service)
        require_routed(self.context, service.router_id, subnet_ids)
        local_cidrs = [each.cidr for each in self.tx.among(Subnet, "id", subnet_ids)]
        version = _check_pairs(local_cidrs, peer_cidrs)
        for other in self.tx.find(IPsecSiteConnection, vpnservice_id=service.id, admin_state_up=True):
            if connection.admin_state_up and other.id != connection.id:
                self._check_beside(connection, other, service)
        if connection.mtu < SMALLEST_MTU[version]:
            message = f"The mtu {connection.mtu} is too small for IPv{version}."
            raise BadRequest("IPsecSiteConnectionMtuError", message)
        if connection.dpd.timeout <= connection.dpd.interval:
            message = "The dpd timeout must be longer than its interval."
            raise BadRequest("IPsecSiteConnectionDpdIntervalValueError", message)
        if outer := version_of(connection.peer_address):
            if ip_address(connection.peer_address).is_unspecified and connection.initiator == BI_DIRECTIONAL:
                raise InvalidInput("peer_address", "it stands for any address, which needs response-only")
            self._require_address(service, outer)
        return connection

    def _endpoints(
        self, connection: IPsecSiteConnection, service: VPNService
    ) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The ids of the local subnets, and the peer's CIDRs."""
        ids = connection.local_ep_group_id, connection.peer_ep_group_id
        local, peer = (self.context.service(VPNEndpointGroup).get(id_) if id_ else None for id_ in ids)
        if service.subnet_id:
            message = f"VPN service {service.id} has a subnet, so it takes peer_cidrs and no endpoint group."
            if not connection.peer_cidrs:
                raise BadRequest("MissingPeerCidrs", message)
            if local or peer:
                raise BadRequest("InvalidEndpointGroup", message)
            return (service.subnet_id,), connection.peer_cidrs
        message = (
            f"VPN service {service.id} has no subnet, so it takes both endpoint groups and no peer_cidrs."
        )
        if connection.peer_cidrs:
            raise BadRequest("PeerCidrsInvalid", message)
        if not (local and peer):
            raise BadRequest("MissingRequiredEndpointGroup", message)
        for group, wanted in ((local, SUBNET), (peer, CIDR)):
            if group.type != wanted:
                message = f"Endpoint group {group.id} has the type {group.type}, and should have {wanted}."
                raise BadRequest("WrongEndpointGroupType", message)
        return local.endpoints, peer.endpoints

    def _check_beside(
        self, new: IPsecSiteConnection, other: IPsecSiteConnection, service: VPNService
    ) -> None:
        """Refuse what one daemon could not tell apart. IKEv1 chooses a key before it has heard an id."""
        same_id, same_address = new.peer_id == other.peer_id, new.peer_address == other.peer_address
        elevated = ConnectionService(self.context.elevated())
        ours, theirs = (elevated.context.service(IKEPolicy).get(each.ikepolicy_id) for each in (new, other))
        (subnets, cidrs), (other_subnets, other_cidrs) = (
            elevated._endpoints(each, service) for each in (new, other)
        )
        clashes = any(a == b or (same_id and overlap(a, b)) for a, b in product(cidrs, other_cidrs))
        if new.psk != other.psk and (
            same_id or (same_address and "v1" in (ours.ike_version, theirs.ike_version))
        ):
            fault = "the same peer and another psk"
        elif (
            same_id and same_address and any(getattr(ours, each) != getattr(theirs, each) for each in _AGREED)
        ):
            fault = "the same peer and another IKE policy"
        elif clashes and not set(subnets).isdisjoint(other_subnets):
            fault = "some of the same local subnets and peer CIDRs"
        else:
            return
        message = f"Connection {other.id} of this service has {fault}. Disable one of the two."
        raise Conflict("IPsecSiteConnectionConflict", message)

    def _require_address(self, service: VPNService, version: int) -> None:
        """The external network may have got a subnet of that family since the service was made."""
        elevated = self.context.elevated()
        ports, router = elevated.service(Port), elevated.service(Router).get(service.router_id)
        port, gateway = (ports.get(id_ or "") for id_ in (service.port_id, router.gw_port_id))
        own, routers = (
            [fixed for fixed in each.fixed_ips if ip_address(fixed.ip_address).version == version]
            for each in (port, gateway)
        )
        if not (own or routers):
            message = f"The external network of router {router.id} has no IPv{version} subnet."
            raise BadRequest("ExternalNetworkHasNoSubnet", message)
        if not own:
            ports.change(port, fixed_ips=(*port.fixed_ips, FixedIpRequest(routers[0].subnet_id)))


def _check_pairs(local_cidrs: list[str], peer_cidrs: tuple[str, ...]) -> int:
    """Returns their IP version."""
    version, *others = {ip_network(each).version for each in (*local_cidrs, *peer_cidrs)}
    if others:
        message = "A connection's local subnets and peer CIDRs must all be IPv4, or all IPv6."
        raise BadRequest("MixedIPVersionsForIPSecConnection", message)
    if len(local_cidrs) * len(peer_cidrs) > MAX_PAIRS:
        message = f"A connection has at most {MAX_PAIRS} pairs of a local subnet and a peer CIDR."
        raise BadRequest("LimitExceeded", message)
    for local, peer in product(local_cidrs, peer_cidrs):
        if overlap(local, peer) and ip_network(peer).prefixlen >= ip_network(local).prefixlen:
            message = (
                f"The peer CIDR {peer} lies within the local subnet {local}, so no router sees its traffic."
            )
            raise BadRequest("IPsecSiteConnectionPeerCidrError", message)
    return version
