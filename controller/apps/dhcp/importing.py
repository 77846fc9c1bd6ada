"""Brings the ports of Neutron's DHCP servers to the form of Baryon's."""

from controller.importing.inventory import Inventory, adopt_port
from controller.model.port import DHCP_OWNER, dhcp_device

# The second holds OVN's metadata address, to which guests have a route.
_OWNERS = (DHCP_OWNER, "network:distributed")


def translate(inventory: Inventory) -> None:
    served = {subnet["network_id"] for subnet in inventory.of("subnet") if subnet.get("enable_dhcp")}
    ports = [port for port in inventory.of("port") if port.get("device_owner") in _OWNERS]
    if not inventory.is_partial:
        idle = {port["id"] for port in ports if port["network_id"] not in served}
        inventory.drop("port", idle, "No subnet of its network has DHCP.")
    for port in ports:
        adopt_port(port, device_owner=DHCP_OWNER, device_id=dhcp_device(port["network_id"]))
