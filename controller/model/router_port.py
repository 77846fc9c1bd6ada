"""A router's presence on one network, as the engine works it out."""

from dataclasses import dataclass
from enum import Enum, auto

from controller.model.port import FLOATING_OWNER, GATEWAY_OWNER, ROUTER_INTERFACE_PREFIX
from controller.model.record import Record


class Role(Enum):
    INTERFACE = auto()
    GATEWAY = auto()
    FLOATING = auto()


_ROLES = {GATEWAY_OWNER: Role.GATEWAY, FLOATING_OWNER: Role.FLOATING}


def role_of(device_owner: str) -> Role | None:
    """None for a port that a guest or a shim plugs."""
    if device_owner.startswith(ROUTER_INTERFACE_PREFIX):
        return Role.INTERFACE
    return _ROLES.get(device_owner)


@dataclass(frozen=True, slots=True, kw_only=True)
class RouterAddress:
    ip_address: str
    version: int
    cidr: str
    # Empty for the link-local address.
    subnet_id: str = ""
    # The subnet's gateway, if that is another router.
    upstream: str | None = None
    # The key of the subnet's address scope, or 0.
    scope: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class RouterPort(Record):
    """An interface, a gateway or a floating IP of a router that is up. The id is the port's."""

    role: Role
    key: int
    router_id: str
    router_key: int
    network_id: str
    network_key: int
    mtu: int
    mac_address: str
    addresses: tuple[RouterAddress, ...]
    floatingip_id: str = ""

    def address(self, version: int) -> RouterAddress | None:
        """For IPv6, a global one."""
        return next((each for each in self.addresses if each.version == version and each.subnet_id), None)

    @property
    def link_local(self) -> str | None:
        return next((each.ip_address for each in self.addresses if not each.subnet_id), None)
