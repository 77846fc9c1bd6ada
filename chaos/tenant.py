"""The part of the cloud that stays, and whose traffic is judged."""

from dataclasses import dataclass

from controller.lab.api import Resource
from controller.lab.guest import Guest
from controller.lab.lab import Lab

OPEN_PORT, CLOSED_PORT, WEB_PORT = 5000, 5001, 80
# Each guest's address and node. The third byte says which network it is on.
_PLACES = {"10.0.0.5": "hv1", "10.0.1.5": "hv2", "10.0.0.6": "hv3", "10.0.1.6": "hv3"}
_STRANGERS = {"10.0.0.11": "hv1", "10.0.0.12": "hv2", "10.0.0.13": "hv3"}
FORGED_ADDRESS = "10.0.0.254"


@dataclass(frozen=True)
class Tenant:
    """Two networks and a router. Its group lets in UDP to OPEN_PORT, the web, and its members' TCP."""

    public: Resource
    networks: list[Resource]
    router: Resource
    group: Resource
    guests: dict[str, Guest]
    # Guests of another project, with the same range, that send straight to these guests' MACs.
    strangers: dict[str, Guest]


def build_tenant(lab: Lab) -> Tenant:
    api = lab.api

    def network(cidr: str, dhcp: bool = False, **fields: object) -> Resource:
        made = api.create("network", **fields)
        place = {"network_id": made["id"], "project_id": made["project_id"]}
        api.create("subnet", **place, ip_version=4, cidr=cidr, enable_dhcp=dhcp)
        return api.get("network", made["id"])

    def port(on: Resource, address: str, **fields: object) -> Resource:
        place = {"network_id": on["id"], "project_id": on["project_id"]}
        return api.create("port", **place, fixed_ips=[{"ip_address": address}], **fields)

    flat: Resource = {"provider:network_type": "flat", "provider:physical_network": "public"}
    public = network("203.0.113.0/24", **flat | {"router:external": True})
    networks = [network(f"10.0.{number}.0/24", dhcp=number == 0) for number in range(2)]
    router = api.create("router", external_gateway_info={"network_id": public["id"]})
    for each in networks:
        api.act("router", router["id"], "add_router_interface", subnet_id=each["subnets"][0])
    group = api.create("security_group")
    ingress = {"security_group_id": group["id"], "direction": "ingress"}
    udp = {"protocol": "udp", "port_range_min": OPEN_PORT, "port_range_max": OPEN_PORT}
    members = {"protocol": "tcp", "remote_group_id": group["id"]}
    web = {"protocol": "tcp", "port_range_min": WEB_PORT, "port_range_max": WEB_PORT}
    api.create_many("security_group_rule", [ingress | udp, ingress | members, ingress | web])

    foreign = network("10.0.0.0/24", project_id="strangers", port_security_enabled=False)
    strangers = {
        address: lab.plug(port(foreign, address)["id"], node, f"stranger-{node}")
        for address, node in _STRANGERS.items()
    }
    guests = {}
    for number, (address, node) in enumerate(_PLACES.items()):
        made = port(networks[int(address.split(".")[2])], address, security_groups=[group["id"]])
        guests[address] = lab.plug(made["id"], node, f"guest{number}")
        for stranger in strangers.values():
            stranger.netns.ip(
                f"route add {address} dev eth0",
                f"neighbour add {address} lladdr {made['mac_address']} dev eth0",
            )
    return Tenant(public, networks, router, group, guests, strangers)
