"""Makes the ports of Baryon's DHCP servers, since only Neutron gives out addresses. Baryon places them."""

from typing import Any

from neutron_lib import constants, exceptions
from neutron_lib.plugins import directory
from neutron_lib.plugins import utils as plugin_utils

from baryon_neutron import link

# The second is OVN's. Instances that have run on it know these addresses.
_OWNERS = [constants.DEVICE_OWNER_DHCP, constants.DEVICE_OWNER_DISTRIBUTED]


def provide_ports(context: Any, network_id: str, fewest: int, most: int) -> None:
    """It keeps more than `fewest`, since Baryon may have yet to hear of them, or of its shims."""
    plugin, here = directory.get_plugin(), {"network_id": [network_id]}
    network = plugin.get_network(context, network_id)
    subnets = [each["id"] for each in plugin.get_subnets(context, filters=here | {"enable_dhcp": [True]})]
    ports = plugin.get_ports(context, filters=here | {"device_owner": _OWNERS})
    ports.sort(key=lambda port: (port["created_at"], port["id"]))
    if not most and subnets:  # Baryon has yet to hear of them
        return
    for port in ports[most:]:
        plugin.delete_port(context, port["id"])
    del ports[most:]
    blank = {
        "network_id": network_id,
        "project_id": network["project_id"],
        "name": "",
        "device_owner": constants.DEVICE_OWNER_DHCP,
        "device_id": f"dhcp-{network_id}",
        "fixed_ips": [],
    }
    while len(ports) < fewest:
        ports.append(plugin_utils.create_port(plugin, context, {"port": dict(blank)}))
    full = None
    for port in ports:
        for subnet_id in subnets:
            if all(fixed["subnet_id"] != subnet_id for fixed in port["fixed_ips"]):
                try:
                    wanted = [*port["fixed_ips"], {"subnet_id": subnet_id}]
                    port |= plugin.update_port(context, port["id"], {"port": {"fixed_ips": wanted}})
                except exceptions.IpAddressGenerationFailure as error:
                    full = error  # it must not cost the other subnets their server
    link.push(context, {"port": [port["id"] for port in ports]})
    if full:
        raise full
