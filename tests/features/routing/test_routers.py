import pytest

from controller.apps.routing.api.router import RouterService
from controller.model.errors import BadRequest, Forbidden, NotFound
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router import Router
from controller.model.subnet import Subnet
from tests.support.client import addresses, path, refused
from tests.support.databases import on_both_databases


def gateway_addresses(router):
    return [fixed["ip_address"] for fixed in router["external_gateway_info"]["external_fixed_ips"]]


def route(destination, nexthop):
    return {"destination": destination, "nexthop": nexthop}


@on_both_databases
def test_an_interface_comes_and_goes_by_subnet_or_by_port(api):
    red, blue = api.subnet("10.0.0.0/24"), api.subnet("10.0.1.0/24")
    router, port = api.router(), api.port(blue, "10.0.1.9")
    by_subnet, by_port = api.attach(router, subnet_id=red["id"]), api.attach(router, port_id=port["id"])

    assert (by_subnet["subnet_ids"], by_port["subnet_id"]) == ([red["id"]], blue["id"])
    interfaces = api.list("port", f"device_id={router['id']}&device_owner=network:router_interface")
    assert sorted(map(addresses, interfaces)) == [["10.0.0.1"], ["10.0.1.9"]]
    for kind, resource, error in [
        ("router", router, "409 RouterInUse"),
        ("port", port, "409 ServicePortInUse"),
        ("subnet", red, "409 SubnetInUse"),
    ]:
        with refused(error):
            api.remove(kind, resource)
    with refused("400 SubnetMismatchForPort"):
        api.detach(router, port_id=port["id"], subnet_id=red["id"])

    api.detach(router, subnet_id=red["id"])
    api.detach(router, port_id=port["id"])
    with refused("404 RouterInterfaceNotFoundForSubnet"):
        api.detach(router, subnet_id=red["id"])
    with refused("404 RouterInterfaceNotFound:"):
        api.detach(router, port_id=port["id"])
    api.remove("router", router)
    assert api.list("port") == []


def test_an_interface_that_could_not_work_is_refused(api):
    public, red = api.public(), api.subnet("10.0.0.0/24")
    router = api.router(red, gateway=public)
    twice = api.subnet("10.5.0.0/24")
    api.subnet("10.5.1.0/24", {"id": twice["network_id"]})
    for request, error in [
        ({}, "400 .*Either subnet_id or port_id"),
        ({"subnet_id": red["id"], "port_id": red["id"]}, "400 .*both"),
        ({"subnet_id": red["id"]}, "400 .*already has a port"),
        ({"subnet_id": public["id"]}, "400 .*already has a port"),
        ({"subnet_id": api.subnet("10.0.0.0/16")["id"]}, "400 .*overlaps"),
        ({"subnet_id": api.subnet("203.0.113.0/25")["id"]}, "400 .*overlaps"),
        ({"subnet_id": api.subnet("10.1.0.0/24", gateway_ip=None)["id"]}, "400 .*gateway IP"),
        ({"subnet_id": api.subnet("fd00::/64", ipv6_address_mode="slaac")["id"]}, "400 .*ipv6_ra_mode"),
        ({"subnet_id": router["id"]}, "404 SubnetNotFound"),
        ({"port_id": api.port(api.subnet("10.0.0.0/25"))["id"]}, "400 .*overlaps"),
        ({"port_id": api.port(twice, device_id="vm")["id"]}, "409 PortInUse"),
        ({"port_id": api.port(twice, fixed_ips=[])["id"]}, "400 .*at least one fixed IP"),
        ({"port_id": api.port(twice, "10.5.0.50", "10.5.1.50")["id"]}, "400 .*several IPv4 subnets"),
    ]:
        with refused(error):
            api.attach(router, **request)
    with refused("400 .*overlaps"):
        api.port(api.subnet("10.0.0.0/23"), device_id=router["id"], device_owner="network:router_interface")
    with refused("409 IpAddressAlreadyAllocated"):
        api.router(red)
    assert len(api.list("port", f"device_id={router['id']}")) == 2


def test_the_ipv6_subnets_of_a_network_share_one_port(api):
    network = api.create("network")
    first, second = (api.subnet(f"fd00:{n}::/64", network) for n in (1, 2))
    router = api.router(first, second)
    [port] = api.list("port")
    assert addresses(port) == ["fd00:1::1", "fd00:2::1"]

    api.detach(router, subnet_id=first["id"])
    assert addresses(api.show("port", port)) == ["fd00:2::1"]
    with refused("400 .*already has IPv6 subnets"):
        api.attach(router, port_id=api.port(first, fixed_ips=[{"subnet_id": first["id"]}])["id"])


@on_both_databases
def test_a_gateway_is_set_readdressed_moved_and_cleared(api):
    public, other = api.public(), api.public("198.51.100.0/24")
    router = api.router(gateway=public, distributed=True, ha=True)
    assert (router["distributed"], router["ha"]) == (True, True)
    assert router["external_gateway_info"]["enable_snat"] is True

    info = {"network_id": public["network_id"], "external_fixed_ips": [{"ip_address": "203.0.113.77"}]}
    router = api.update("router", router, external_gateway_info=info | {"enable_snat": False})
    assert gateway_addresses(router) == ["203.0.113.77"]
    assert router["external_gateway_info"]["enable_snat"] is False
    with refused("409 IpAddressAlreadyAllocated"):
        api.create("router", external_gateway_info=info)
    with refused("409 ExternalNetworkInUse"):
        api.update("network", {"id": public["network_id"]}, **{"router:external": False})
    [port] = api.list("port")
    with refused("409 ServicePortInUse"):
        api.remove("port", port)
    with refused("409 ServicePortInUse"):
        api.update("port", port, device_id="")
    with refused("400 .*not a valid external network"):
        api.router(gateway=api.subnet("10.0.0.0/24"))

    router = api.update("router", router, external_gateway_info={"network_id": other["network_id"]})
    assert [addresses(port) for port in api.list("port")] == [gateway_addresses(router)] == [["198.51.100.2"]]
    assert api.update("router", router, external_gateway_info={})["external_gateway_info"] is None
    api.remove("router", api.router(gateway=public))
    assert api.list("port") == []


def test_a_gateway_gets_an_address_of_each_family_that_its_network_gains(api):
    network = api.create("network", **{"router:external": True})
    routers = [api.create("router", external_gateway_info={"network_id": network["id"]}) for _ in range(2)]
    for cidr in ("203.0.113.0/30", "198.51.100.0/24", "2001:db8::/64"):
        api.subnet(cidr, network)

    assert sorted(gateway_addresses(api.show("router", each))[0] for each in routers) == [
        "198.51.100.2",
        "203.0.113.2",
    ]
    assert all(gateway_addresses(api.show("router", each))[1].startswith("2001:db8::") for each in routers)


def test_routes_are_added_and_removed_atomically_and_hold_their_ports(api):
    red = api.subnet("10.0.0.0/24")
    router = api.router(red, gateway=api.public())
    inward, outward = route("10.8.0.0/16", "10.0.0.9"), route("10.9.0.0/16", "203.0.113.9")

    def edit(action, *routes):
        url = f"{path('router', router)}/{action}_extraroutes"
        return api.call("PUT", url, {"router": {"routes": routes}})["router"]["routes"]

    assert edit("add", inward) == [inward]
    assert edit("add", inward, outward) == [inward, outward]
    for nexthop, cause in {
        "10.0.0.1": "used by router",
        "10.7.0.1": "not connected",
        "::1": "versions",
    }.items():
        with refused(f"400 InvalidRoutes.*{cause}"):
            edit("add", route("10.6.0.0/16", "10.0.0.8"), route("10.5.0.0/16", nexthop))
    with refused("409 RouterInterfaceInUseByRoute"):
        api.detach(router, subnet_id=red["id"])
    with refused("400 InvalidRoutes"):
        api.update("router", router, external_gateway_info=None)
    assert edit("remove", outward, route("10.4.0.0/16", "10.0.0.4")) == [inward]
    assert api.update("router", router, routes=None)["routes"] == []


def test_what_a_member_may_do_with_routers(users):
    admin, red, blue = users
    public = admin.create(Network, **{"router:external": True})
    admin.create(Subnet, network_id=public, ip_version=4, cidr="203.0.113.0/24")
    (network, subnet), (_, shared) = red.network(), admin.network(shared=True)
    gateway = {"network_id": public}
    for fields in (
        {"distributed": True},
        {"external_gateway_info": gateway | {"enable_snat": False}},
        {"external_gateway_info": gateway | {"external_fixed_ips": [{"ip_address": "203.0.113.9"}]}},
    ):
        with pytest.raises(Forbidden):
            red.create(Router, **fields)
    router = red.create(Router, external_gateway_info=gateway)
    shown = red[Router].show(router)["external_gateway_info"]
    held = list(shown["external_fixed_ips"])
    red[Router].update(router, {"external_gateway_info": gateway | {"external_fixed_ips": held}})

    [attach] = (each for each in RouterService.actions() if each.name == "add_router_interface")
    with pytest.raises(BadRequest, match="another project's"):
        red[Router].act(router, attach, {"subnet_id": shared})
    interface = red[Router].act(router, attach, {"subnet_id": subnet})["port_id"]
    red[Port].update(interface, {"fixed_ips": [{"ip_address": "10.0.0.200"}]})
    port = red.create(Port, network_id=network)
    with pytest.raises(NotFound):
        blue.create(FloatingIp, floating_network_id=public, port_id=port)
    with pytest.raises(Forbidden):
        red.create(FloatingIp, floating_network_id=public, floating_ip_address="203.0.113.9")
    red.create(FloatingIp, floating_network_id=public, port_id=port)
    assert red.sees(Port) == {interface, port}


def test_a_router_changes_its_mode_only_while_it_is_down(api):
    router = api.router(distributed=None, ha=None)
    for change in ({"distributed": True}, {"distributed": True, "admin_state_up": False}, {"ha": True}):
        with refused("400 .*active router"):
            api.update("router", router, **change)
    api.update("router", router, ha=True, admin_state_up=False)
    api.update("router", router, distributed=True)
    router = api.update("router", router, admin_state_up=True, distributed=True, ha=None)
    assert (router["distributed"], router["ha"]) == (True, True)


def test_a_routers_revision_rises_with_its_interfaces(api):
    subnet, router = api.subnet("10.0.0.0/24"), api.router()
    port = api.port(subnet, device_owner="network:router_interface")
    for interface in ({"subnet_id": subnet["id"]}, {"port_id": port["id"]}):
        for change in (api.attach, api.detach):
            before = api.show("router", router)["revision_number"]
            change(router, **interface)
            assert api.show("router", router)["revision_number"] > before


def test_a_router_leaves_an_outside_routers_address_and_subnet_alone(api):
    public, router = api.public(), api.router()
    info = {"network_id": public["network_id"], "external_fixed_ips": [{"ip_address": public["gateway_ip"]}]}
    with refused("400 .*same as the gateway"):
        api.update("router", router, external_gateway_info=info)
    advertised = api.subnet("2001:db8::/64", ipv6_address_mode="slaac")
    with refused("400 .*outside router"):
        api.attach(router, port_id=api.port(advertised)["id"])


def test_the_next_hops_that_share_routes_are_bounded(api):
    router = api.router(api.subnet("10.0.0.0/24"))

    def routes(sets):
        pairs = [(f"10.9.{n}.0/24", f"10.0.0.{10 + hop}") for n, hops in enumerate(sets) for hop in hops]
        return [{"destination": to, "nexthop": via} for to, via in pairs]

    api.update("router", router, routes=routes([range(64)] + [(0, 1)] * 100))
    for sets in ([range(65)], [(0, n) for n in range(1, 34)]):
        with refused("400 RoutesExhausted.*several next hops"):
            api.update("router", router, routes=routes(sets))
