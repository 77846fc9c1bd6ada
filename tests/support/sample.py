"""A small cloud with one of everything. A feature adds to it in its own support.py."""

from controller.model.placement import Neighbour
from controller.model.port import DHCP_OWNER, dhcp_device
from tests.support.client import path


def furnish(rig):
    tenant = rig.network("10.0.0.0/24", "2001:db8:1::/64")
    public = rig.network(
        "203.0.113.0/24", "2001:db8:ff::/64", type="flat", physnet="public", **{"router:external": True}
    )
    vlan = rig.network("10.0.1.0/24", type="vlan", physnet="physnet1")
    web, db = rig.guest(tenant, "hv1"), rig.guest(tenant, "hv2")
    for network in (public, vlan, rig.network("10.0.2.0/24", type="local")):
        rig.guest(network, "hv1")
    rig.guest(tenant, "hv2", device_owner="compute:nova", device_id="instance")
    rig.guest(tenant, "hv2", admin_state_up=False)
    rig.guest(tenant, "hv2", port_security_enabled=False)
    rig.port(tenant, "hv1", device_owner=DHCP_OWNER, device_id=dhcp_device(tenant["id"]))
    moving = rig.guest(tenant, "hv1", **{"binding:profile": {"migrating_to": "hv2"}})
    rig.plug(moving, "hv2")
    _route(rig, public, [tenant, vlan, _scoped_network(rig)], web, db)
    _secure(rig.api, web, db)
    _balance(rig, tenant, web)
    rig.converge()
    learn_neighbour(rig, public, "203.0.113.1", "02:00:00:00:ff:01")


def learn_neighbour(rig, network, address, mac):
    name = f"{network['id']}/{address}"
    neighbour = Neighbour(id=name, network_id=network["id"], ip_address=address, mac_address=mac)
    rig.tell({(Neighbour, name): neighbour})


def forward(api, floating, port, number):
    address = next((ip["ip_address"] for ip in port["fixed_ips"] if "." in ip["ip_address"]), "192.0.2.1")
    body = {"internal_port_id": port["id"], "internal_ip_address": address}
    body |= {"external_port": number, "internal_port": number + 1}
    api.call("POST", f"{path('floatingip', floating)}/port_forwardings", {"port_forwarding": body})


def _scoped_network(rig):
    scope = rig.api.create("address_scope", name="scope", ip_version=4)
    pool = rig.api.create("subnetpool", name="pool", prefixes=["10.9.0.0/16"], address_scope_id=scope["id"])
    network = rig.network(type="geneve")
    rig.api.subnet("10.9.0.0/24", network, subnetpool_id=pool["id"])
    return rig.api.show("network", network)


def _route(rig, public, networks, web, db):
    api = rig.api
    router = api.create("router", external_gateway_info={"network_id": public["id"]})
    for network in networks:
        for subnet_id in network["subnets"]:
            api.attach(router, subnet_id=subnet_id)
    api.update("router", router, routes=[{"destination": "192.168.0.0/16", "nexthop": "10.0.0.200"}])
    api.create("floatingip", floating_network_id=public["id"], port_id=web["id"])
    inside, inner = rig.network("10.0.4.0/24"), api.create("router")
    api.attach(inner, subnet_id=inside["subnets"][0])
    api.attach(inner, port_id=api.create("port", network_id=networks[0]["id"])["id"])
    for node in rig.nodes:  # one of these addresses is translated on another node than its guest's
        guest = rig.guest(inside, node)
        api.create(
            "floatingip", floating_network_id=public["id"], port_id=guest["id"], router_id=router["id"]
        )
    no_snat = api.create("router", external_gateway_info={"network_id": public["id"], "enable_snat": False})
    behind = rig.network("10.0.3.0/24", type="gre")
    api.attach(no_snat, subnet_id=behind["subnets"][0])
    api.create("floatingip", floating_network_id=public["id"], port_id=rig.guest(behind, "hv2")["id"])
    for port in (db, rig.guest(behind, "hv1")):
        forward(api, api.create("floatingip", floating_network_id=public["id"]), port, 8080)


def _secure(api, web, db):
    group = api.create("security_group", name="web")
    stateless = api.create("security_group", name="db", stateful=False)
    office = api.create("address_group", name="office", addresses=["198.51.100.0/24", "2001:db8:9::/48"])
    for rule in (
        {
            "protocol": "tcp",
            "port_range_min": 1000,
            "port_range_max": 1999,
            "remote_group_id": stateless["id"],
        },
        {"protocol": "icmp", "port_range_min": 8, "port_range_max": 0, "remote_ip_prefix": "10.0.0.0/8"},
        {"protocol": "udp", "ethertype": "IPv6", "remote_address_group_id": office["id"]},
    ):
        api.create("security_group_rule", security_group_id=group["id"], direction="ingress", **rule)
    pairs = [{"ip_address": "10.0.0.200"}, {"ip_address": "192.168.0.0/16"}]
    api.update("port", web, security_groups=[group["id"]], allowed_address_pairs=pairs)
    api.update("port", db, security_groups=[stateless["id"]])


def _balance(rig, network, web):
    members = [{"address": "10.0.0.99", "protocol_port": 80, "admin_state_up": False}]
    pool = {"protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": members}
    disabled = {"protocol": "TCP", "protocol_port": 81, "admin_state_up": False, "default_pool": pool}
    listener = {"protocol": "TCP", "protocol_port": 80, "allowed_cidrs": ["10.0.0.0/8", "2001:db8::/32"]}
    members = [{"address": each["ip_address"], "protocol_port": 53} for each in web["fixed_ips"]]
    apart = rig.guest(rig.network("10.0.5.0/24"), "hv2", port_security_enabled=False)["fixed_ips"][0]
    members.append({"address": apart["ip_address"], "subnet_id": apart["subnet_id"], "protocol_port": 53})
    kept = {"type": "SOURCE_IP", "persistence_granularity": "255.255.255.0"}
    pool = {"protocol": "UDP", "lb_algorithm": "ROUND_ROBIN", "members": members, "session_persistence": kept}
    in_flows = listener | {"protocol": "UDP", "default_pool": pool}
    first, second = rig.api.show("network", network)["subnets"]
    balancer = rig.api.create(
        "loadbalancer",
        vip_subnet_id=first,
        additional_vips=[{"subnet_id": second}],
        listeners=[listener, disabled, in_flows],
    )
    # There is no shim here to bind and plug the VIP.
    rig.plug(rig.api.update("port", {"id": balancer["vip_port_id"]}, **{"binding:host_id": "hv1"}), "hv1")
    rig.plug(next(each for each in rig.api.list("port") if each["name"].endswith("-backend")), "hv1")
