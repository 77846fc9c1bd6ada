"""A host with Open vSwitch."""

from dataclasses import dataclass
from typing import Annotated, Literal

import netaddr
from pydantic import AfterValidator, Field

from controller.model.declaration import ADMIN, NOBODY, attribute, declare
from controller.model.network import PROVIDER_TYPES, Network
from controller.model.record import Record
from controller.model.resource import Resource
from controller.model.values import ANY_CASE, BridgeName, IpAddress, Word, canonical_address, closed

_LONGEST_SOCKET_PATH = 107


@closed
@dataclass(frozen=True, slots=True)
class BridgeMapping:
    physical_network: Word
    bridge: BridgeName


def _ovsdb_address(text: str) -> str:
    scheme, _, rest = text.partition(":")
    scheme = scheme.lower()
    if scheme == "unix" and rest.startswith("/") and rest.isprintable():
        if len(rest.encode()) > _LONGEST_SOCKET_PATH:
            raise ValueError(f"a socket's path has at most {_LONGEST_SOCKET_PATH} bytes")
        return f"unix:{rest}"
    host, _, port = rest.rpartition(":")
    if scheme in ("tcp", "ssl") and port.isdecimal() and len(port) <= 5 and 0 < int(port) < 65536:
        host = canonical_address(host.removeprefix("[").removesuffix("]"))
        return f"{scheme}:[{host}]:{int(port)}" if ":" in host else f"{scheme}:{host}:{int(port)}"
    raise ValueError(f"{text!r} is neither ssl:IP:PORT, tcp:IP:PORT nor unix:/PATH")


def _tunnel_address(text: str) -> str:
    address = netaddr.IPAddress(text)
    if address.version == 6:
        raise ValueError(f"{text} is IPv6, and tunnels run over IPv4 only")
    if not int(address) or address.is_multicast() or text == "255.255.255.255":
        raise ValueError(f"{text} is not the address of one host")
    return text


def _one_to_one(mappings: tuple[BridgeMapping, ...]) -> tuple[BridgeMapping, ...]:
    for names in ([each.physical_network for each in mappings], [each.bridge for each in mappings]):
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"{repeated[0]!r} is mapped twice; give each physical network its own bridge")
    return mappings


@declare("node", unique=(("lower_name",), ("ovsdb",), ("tunnel_ip",)))
class Node(Resource):
    name: Word = attribute(create=ADMIN, required=True)
    lower_name: str = attribute("", read=NOBODY)
    ovsdb: Annotated[str, AfterValidator(_ovsdb_address)] = attribute(
        create=ADMIN, update=ADMIN, required=True
    )
    tunnel_ip: Annotated[IpAddress, AfterValidator(_tunnel_address)] = attribute(
        create=ADMIN, update=ADMIN, required=True
    )
    bridge_mappings: Annotated[
        tuple[BridgeMapping, ...], Field(max_length=64), AfterValidator(_one_to_one)
    ] = attribute((), create=ADMIN, update=ADMIN)
    gateway: bool = attribute(False, create=ADMIN, update=ADMIN)
    # Its id as an L3 agent, while it is a gateway.
    l3_agent_id: str = attribute("", read=NOBODY)
    availability_zone: Word = attribute("nova", create=ADMIN, update=ADMIN)
    # None leaves it to the controller to work out.
    datapath_type: Annotated[Literal["system", "netdev", "dummy"], ANY_CASE] | None = attribute(
        None, create=ADMIN, update=ADMIN
    )
    admin_state_up: bool = attribute(True, create=ADMIN, update=ADMIN)
    # What is placed on it leaves, and nothing else comes.
    drained: bool = attribute(False, create=ADMIN, update=ADMIN)
    # Whether Baryon may take bridges that something else is using. It lapses when `ovsdb` changes.
    take_over: bool = attribute(False, create=ADMIN, update=ADMIN)

    class Unstored:
        alive: bool = attribute()
        problems: tuple[str, ...] = attribute()
        # Makes a change although it cuts guests off.
        force: bool = attribute(False, update=ADMIN, read=NOBODY)


@declare("removednode")
class RemovedNode(Record):
    """A node that was removed, whose bridges may still hold flows. The id is the one that it had."""

    name: str


def reaches(node: Node, network: Network) -> bool:
    """Whether the node is meant to carry the network's frames."""
    mapped = [mapping.physical_network for mapping in node.bridge_mappings]
    return network.network_type not in PROVIDER_TYPES or network.physical_network in mapped
