"""Which ports may be in a trunk. Each check reads as a set, so that a thousand cost a few statements."""

from collections import Counter
from collections.abc import Sequence

from baryon_plugins.trunk.model import HIGHEST_VLAN, Subport, Trunk, TrunkPort
from controller.model.errors import Conflict, InvalidInput
from controller.model.network import Network
from controller.model.node import Node, reaches
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.resource import ACTIVE
from controller.services.service import Context


def is_the_clouds(port: Port) -> bool:
    return port.trusted or port.device_owner in TENANT_SERVICE_OWNERS


def check_form(subports: Sequence[Subport], to_add: bool) -> None:
    if twice := [id_ for id_, count in Counter(each.port_id for each in subports).items() if count > 1]:
        raise InvalidInput("sub_ports", f"port {twice[0]} is there twice")
    taken: set[int] = set()
    for each in subports if to_add else ():
        if each.segmentation_type == "inherit" or each == Subport(each.port_id):
            continue
        if not each.segmentation_type or each.segmentation_id is None:
            raise _incomplete(each)
        if not 1 <= each.segmentation_id <= HIGHEST_VLAN:
            raise InvalidInput("sub_ports", f"a segmentation_id runs from 1 to {HIGHEST_VLAN}")
        if each.segmentation_id in taken:
            raise InvalidInput("sub_ports", f"the segmentation_id {each.segmentation_id} is there twice")
        taken.add(each.segmentation_id)


def free_ports(context: Context, ids: Sequence[str]) -> dict[str, tuple[Port, Network]]:
    """Ports that are the caller's to change, and may join a trunk."""
    tx, service = context.tx, context.service(Port)
    ports = {port.id: port for port in tx.among(Port, "id", ids)}
    for id_ in ids:
        if id_ not in ports or not context.caller.may(service.permission("update"), ports[id_].project_id):
            service.get_to_change(id_)
    for member in tx.among(TrunkPort, "id", ids):
        name, role = ("TrunkPortInUse", "a subport") if member.vlan else ("ParentPortInUse", "the parent")
        raise Conflict(name, f"Port {member.id} is already {role} of trunk {member.trunk_id}.")
    networks = {
        each.id: each for each in tx.among(Network, "id", {port.network_id for port in ports.values()})
    }
    for port in ports.values():
        if is_the_clouds(port):
            raise Conflict(
                "PortInUse", f"Port {port.id} belongs to {port.device_owner}, and cannot be in a trunk."
            )
        # A tag of the network's could not be told from a subport's.
        if networks[port.network_id].vlan_transparent:
            message = f"Port {port.id} is on a VLAN-transparent network, and cannot be in a trunk."
            raise Conflict("TrunkPortOnTransparentNetwork", message)
    return {id_: (port, networks[port.network_id]) for id_, port in ports.items()}


def vlans_for(
    context: Context, trunk: Trunk, parent: Port, subports: Sequence[Subport]
) -> list[tuple[Port, int]]:
    """The ports of new subports, each with its tag."""
    tx, found = context.tx, free_ports(context, [each.port_id for each in subports])
    largest, added = context.elevated().service(Network).get(parent.network_id).mtu, []
    taken = {each.vlan for each in tx.find(TrunkPort, trunk_id=trunk.id)}
    for each in subports:
        port, network = found[each.port_id]
        if not each.segmentation_type:
            raise _incomplete(each)
        if port.device_id not in ("", trunk.id):
            raise Conflict("PortInUse", f"Port {port.id} is in use by the device {port.device_id}.")
        if port.status == ACTIVE and not port.device_id:
            raise Conflict("PortInUse", f"Port {port.id} is plugged into an instance. Detach it first.")
        if network.mtu > largest:
            message = f"The MTU {network.mtu} of subport {port.id} is greater than its parent's, {largest}."
            raise Conflict("SubPortMtuGreaterThanTrunkPortMtu", message)
        if (inherits := each.segmentation_type == "inherit") and network.network_type != "vlan":
            raise InvalidInput("sub_ports", f"port {port.id} is on no vlan network, so it inherits no id")
        if (vlan := (network if inherits else each).segmentation_id or 0) in taken:
            raise Conflict("DuplicateSubPort", f"VLAN {vlan} is already in use on trunk {trunk.id}.")
        taken.add(vlan)
        added.append((port, vlan))
    return added


def check_destination(context: Context, parent: Port, subports: Sequence[Port], host: str) -> None:
    """Nova asks only for the parent, and tries another host if this refuses."""
    networks = context.tx.among(Network, "id", {port.network_id for port in subports})
    for node in context.tx.find(Node, lower_name=host):
        for network in (each for each in networks if not reaches(node, each)):
            raise Conflict(
                "PortBindingError",
                f"Port {parent.id} cannot be bound to {node.name}: it does not map the physical network "
                f"{network.physical_network!r}, which a subport is on. See: baryon node set",
            )


def _incomplete(subport: Subport) -> InvalidInput:
    return InvalidInput(
        "sub_ports", f"port {subport.port_id} needs a segmentation_type and a segmentation_id"
    )
