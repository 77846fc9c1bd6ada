"""Which security groups and address pairs a port may have, and which it gets unasked."""

from dataclasses import replace

from controller.model.errors import BadRequest, Conflict, Malformed
from controller.model.network import Network
from controller.model.port import AddressPair, Port
from controller.model.router_port import role_of
from controller.model.security_group import SecurityGroup
from controller.services.policy import NETWORK_OWNERS, to_set
from controller.services.service import Context
from controller.services.shared_rules import default_group
from controller.services.validation import Values

_CHOOSE_FILTERING = to_set("port:port_security_enabled", NETWORK_OWNERS)
_CHOOSE_PAIRS = to_set("port:allowed_address_pairs", NETWORK_OWNERS)


def _check_unicast(pairs: tuple[AddressPair, ...], held: tuple[AddressPair, ...]) -> None:
    for pair in pairs:
        if pair.ip_address not in {each.ip_address for each in held} and pair.has_multicast:
            raise Malformed(
                f"Invalid input for allowed_address_pairs. Reason: {pair.ip_address} is or includes a "
                "multicast address. A pair names a source: a port needs none to send to a multicast group."
            )


class PortSecurity:
    """Serves one request, so that a thousand ports look a group up once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._defaults: dict[str, str] = {}
        self._usable: set[str] = set()

    def for_new(self, port: Port, network: Network, asked: Values) -> Port:
        _check_unicast(port.allowed_address_pairs, held=())
        enabled = asked.get("port_security_enabled", network.port_security_enabled)
        if enabled != network.port_security_enabled:
            self._context.caller.authorize(_CHOOSE_FILTERING["create"], network.project_id)
        if port.allowed_address_pairs:
            self._context.caller.authorize(_CHOOSE_PAIRS["create"], network.project_id)
        port = replace(port, port_security_enabled=enabled and not port.trusted)
        if port.port_security_enabled and "security_groups" not in asked:
            if port.project_id not in self._defaults:
                self._defaults[port.project_id] = default_group(self._context, port.project_id).id
            return self._checked(replace(port, security_groups=(self._defaults[port.project_id],)), ())
        return self._checked(port, port.security_groups)

    def for_changed(self, old: Port, port: Port, network: Network, changed: Values) -> Port:
        if "port_security_enabled" in changed:
            self._context.caller.authorize(_CHOOSE_FILTERING["update"], network.project_id)
        if "allowed_address_pairs" in changed:
            self._context.caller.authorize(_CHOOSE_PAIRS["update"], network.project_id)
        _check_unicast(port.allowed_address_pairs, held=old.allowed_address_pairs)
        filters = {"device_owner", "port_security_enabled", "security_groups"}
        if role_of(port.device_owner) and port.port_security_enabled and changed.keys() & filters:
            message = (
                f"Port {port.id} cannot be owned by {port.device_owner} and have port security or security "
                "groups, which filter no router's port. Disable port security, and use a firewall group."
            )
            raise Conflict("PortSecurityNotSupported", message)
        if port.security_groups and not port.port_security_enabled and "security_groups" not in changed:
            message = f"Port {port.id} has security groups. Remove them to disable port security."
            raise Conflict("PortSecurityPortHasSecurityGroup", message)
        return self._checked(port, tuple(set(port.security_groups) - set(old.security_groups)))

    def _checked(self, port: Port, joined: tuple[str, ...]) -> Port:
        if port.security_groups and not port.port_security_enabled:
            message = "Port security must be enabled in order to use security groups."
            raise BadRequest("PortSecurityAndIPRequiredForSecurityGroups", message)
        if port.allowed_address_pairs and not port.port_security_enabled:
            message = "Port security must be enabled in order to have allowed address pairs on a port."
            raise Conflict("AddressPairAndPortSecurityRequired", message)
        for group_id in set(joined) - self._usable:
            self._usable.add(self._context.service(SecurityGroup).get(group_id).id)
        groups = self._context.elevated().service(SecurityGroup)
        if joined and len({groups.get(each).stateful for each in port.security_groups}) > 1:
            message = "A port cannot have both stateful and stateless security groups. Choose one kind."
            raise Conflict("SecurityGroupConflict", message)
        pairs = [
            AddressPair(p.ip_address, p.mac_address or port.mac_address) for p in port.allowed_address_pairs
        ]
        if len(set(pairs)) < len(pairs):
            raise BadRequest("DuplicateAddressPairInRequest", "The request has the same address pair twice.")
        return replace(port, allowed_address_pairs=tuple(pairs))
