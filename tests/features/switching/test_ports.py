from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

from controller.ipam.layout import eui64_address
from controller.model.derived import Verdict
from controller.model.port import AddressPair, Port
from controller.services.caller import Caller
from controller.services.requests import Requests
from controller.settings import Settings
from tests.support.client import addresses, refused
from tests.support.databases import on_both_databases
from tests.support.features import REGISTRY

MAC = "fa:16:3e:12:34:56"


@on_both_databases
def test_thirty_clients_share_a_subnet_with_just_enough_room(api, open_store):
    subnet = api.subnet("10.0.0.0/27", gateway_ip=None)
    second_controller = Requests(
        Settings(default_quota=-1), open_store(), REGISTRY, Port, Caller("default", frozenset({"member"}))
    )
    together = Barrier(30)

    def client(number):
        together.wait(60)
        if number % 3:
            return api.port(subnet)["id"]
        return second_controller.create([{"network_id": subnet["network_id"]}])[0]["id"]

    with ThreadPoolExecutor(30) as pool:
        created = set(pool.map(client, range(30)))

    ports = api.list("port")
    assert {port["id"] for port in ports} == created
    assert {addresses(port)[0] for port in ports} == {f"10.0.0.{host}" for host in range(1, 31)}
    with refused("409 IpAddressGenerationFailure.*10.0.0.0/27"):
        api.port(subnet)


def test_a_port_gets_an_address_of_each_family_and_spills_into_the_next_subnet(api):
    network = api.create("network")
    subnet, *_ = (api.subnet(cidr, network) for cidr in ("10.0.0.0/30", "11.0.0.0/8", "fd00::/64"))

    assert addresses(api.port(subnet)) == ["10.0.0.2", "fd00::2"]
    assert addresses(api.port(subnet)) == ["11.0.0.2", "fd00::3"]
    assert addresses(api.port(subnet, fixed_ips=[])) == []


def test_a_freed_address_is_reused_last_unless_it_is_asked_for(api):
    subnet = api.subnet("10.0.0.0/29")
    for _ in range(2):
        api.remove("port", api.port(subnet))
    api.port(subnet, "10.0.0.3")
    assert [addresses(api.port(subnet))[0][-1] for _ in range(4)] == ["4", "5", "6", "2"]


def test_an_address_or_mac_that_cannot_be_had_is_refused(api):
    subnet, elsewhere = api.subnet("10.0.0.0/24"), api.subnet("10.0.0.0/24")
    assert api.port(subnet, "10.0.0.5", mac_address="FA-16-3E-12-34-56")["mac_address"] == MAC
    for fields, error in [
        ({"fixed_ips": [{"ip_address": "10.0.0.5"}]}, "409 IpAddressAlreadyAllocated"),
        ({"fixed_ips": [{"ip_address": "10.0.1.5"}]}, "400 InvalidIpForNetwork"),
        ({"fixed_ips": [{"ip_address": "10.0.0.255"}]}, "400 InvalidIpForNetwork"),
        ({"fixed_ips": [{"ip_address": "10.0.0.0", "subnet_id": subnet["id"]}]}, "400 InvalidIpForSubnet"),
        ({"fixed_ips": [{"ip_address": "::a00:7", "subnet_id": subnet["id"]}]}, "400 InvalidIpForSubnet"),
        ({"fixed_ips": [{"ip_address": "10.0.0.05"}]}, r"400 .*fixed_ips\[0\].ip_address"),
        ({"fixed_ips": [{"subnet_id": elsewhere["id"]}]}, "400 InvalidInput.*another network"),
        ({"fixed_ips": [{"subnet_id": elsewhere["network_id"]}]}, "404 SubnetNotFound"),
        ({"fixed_ips": [{}]}, "400 .*subnet_id or ip_address"),
        ({"fixed_ips": [{"ip": "10.0.0.6"}]}, r"400 .*fixed_ips\[0\].ip\b"),
        ({"mac_address": MAC}, "409 MacAddressInUse"),
        ({"mac_address": "fa:16:3e"}, "400 .*mac_address.*not a valid MAC"),
        ({"mac_address": "fa:16:3e:00:00-01"}, "400 .*mac_address.*not a valid MAC"),
        ({"mac_address": "fa16.3e000001"}, "400 .*mac_address.*not a valid MAC"),
        ({"mac_address": "01:00:5e:00:00:01"}, "400 .*mac_address.*multicast"),
        ({"binding:vnic_type": "direct"}, "400 .*binding:vnic_type"),
        ({"binding:profile": {"a": "b" * 5000}}, "400 .*binding:profile"),
    ]:
        with refused(error):
            api.port(subnet, **fields)
    assert addresses(api.port(elsewhere, "10.0.0.5", mac_address=MAC)) == ["10.0.0.5"]
    assert len(api.list("port")) == 2


def test_an_update_keeps_adds_and_frees_addresses(api):
    subnet = api.subnet("10.0.0.0/24")
    port, any_address = api.port(subnet, "10.0.0.9"), {"subnet_id": subnet["id"]}
    assert addresses(api.update("port", port, fixed_ips=[any_address] * 2)) == ["10.0.0.9", "10.0.0.2"]
    with refused("409 IpAddressAlreadyAllocated"):
        api.port(subnet, "10.0.0.9")

    assert addresses(api.update("port", port, fixed_ips=[{"ip_address": "10.0.0.2"}])) == ["10.0.0.2"]
    assert addresses(api.port(subnet, "10.0.0.9")) == ["10.0.0.9"]


def test_slaac_addresses_follow_the_subnets_and_the_mac(api):
    network = api.create("network")
    first = api.subnet("fd00:1::/64", network, ipv6_address_mode="slaac")
    port = api.port(first, mac_address=MAC)
    api.subnet("fd00:2::/64", network, ipv6_address_mode="dhcpv6-stateless")
    both = ["fd00:1::f816:3eff:fe12:3456", "fd00:2::f816:3eff:fe12:3456"]
    assert addresses(api.show("port", port)) == both
    assert addresses(api.update("port", port, fixed_ips=[])) == both
    with refused("400 AllocationOnAutoAddressSubnet.*make their own"):
        api.port(first, "fd00:1::9")

    api.remove("subnet", first)
    assert addresses(api.update("port", port, mac_address="02:00:00:00:00:01")) == ["fd00:2::ff:fe00:1"]


def test_a_port_that_names_its_addresses_also_gets_those_that_its_guest_will_make(api):
    network = api.create("network")
    subnet = api.subnet("10.0.0.0/24", network)
    api.subnet("fd00:1::/64", network, ipv6_address_mode="slaac")
    others = {"ipv6_address_mode": "slaac", "service_types": ["compute:other"]}
    api.subnet("fd00:2::/64", network, **others)

    port = api.port(subnet, "10.0.0.5", mac_address=MAC)
    api.subnet("fd00:3::/64", network, **others)

    assert addresses(api.show("port", port)) == ["10.0.0.5", "fd00:1::f816:3eff:fe12:3456"]
    assert addresses(api.port(subnet, "10.0.0.1", device_owner="network:router_interface")) == ["10.0.0.1"]


def test_the_first_ipv6_address_can_go_to_a_port_that_may_become_a_routers(api):
    subnet = api.subnet("fd00::/64")
    with refused("400 InvalidIpForNetwork"):
        api.port(subnet, "fd00::", device_owner="compute:nova")
    port = api.port(subnet, "fd00::")
    assert api.attach(api.router(), port_id=port["id"])["port_id"] == port["id"]


def test_a_null_mac_asks_for_a_new_one_which_the_clouds_own_ports_cannot_have(api):
    subnet = api.subnet("fd00::/64", ipv6_address_mode="slaac")
    old = api.port(subnet, mac_address=None)
    new = api.update("port", old, mac_address=None)

    assert old["mac_address"] != new["mac_address"]
    assert addresses(new) == [eui64_address("fd00::/64", new["mac_address"])]
    with refused("409 UnsupportedPortDeviceOwner"):
        api.update("port", api.port(subnet, device_owner="network:dhcp"), mac_address=MAC)


def pairs(*addresses):
    return {"allowed_address_pairs": [{"ip_address": address} for address in addresses]}


def test_a_pair_is_no_multicast_address_unless_the_port_has_it_already(api, store):
    subnet = api.subnet("10.0.0.0/24")
    port = api.port(subnet, **pairs("0.0.0.0/0", "::/0", "223.0.0.0/8"))
    for address in ("224.0.0.18", "239.1.0.0/16", "128.0.0.0/1", "ff02::12"):
        with refused(f"400 HTTPBadRequest.*{address} .*multicast"):
            api.port(subnet, **pairs(address))
        with refused("400 .*multicast"):
            api.update("port", port, **pairs(address))
    with refused("400 AllowedAddressPairExhausted"):
        api.update("port", port, **pairs(*(f"10.0.0.{host}" for host in range(11))))

    with store.writing() as tx:
        tx.update(
            [replace(tx.get(Port, port["id"]), allowed_address_pairs=(AddressPair("224.0.0.18", MAC),))]
        )
    assert len(api.update("port", port, **pairs("224.0.0.18", "10.0.0.9"))["allowed_address_pairs"]) == 2


@on_both_databases
def test_ports_are_found_by_their_pairs(api):
    subnet = api.subnet("10.0.0.0/24")
    api.port(subnet, name="a", mac_address=MAC, **pairs("10.0.0.9", "fd00::/64"))
    api.port(subnet, name="b", **pairs("10.0.0.90"))

    def found(*filters):
        return api.names("port", "&".join(f"allowed_address_pairs={each}" for each in filters))

    assert (
        found("ip_address=10.0.0.9") == found("ip_address=FD00::/64") == found(f"mac_address={MAC}") == ["a"]
    )
    assert found("ip_address=10.0.0.9", "ip_address=10.0.0.90") == ["a", "b"]
    assert found("ip_address=10.0.0.90", f"mac_address={MAC}") == []
    with refused("400 .*ip_address=VALUE"):
        found("10.0.0.9")


def test_a_bulk_is_all_or_nothing_and_named_addresses_go_first(api):
    any_port = {"network_id": api.subnet("10.0.0.0/29")["network_id"]}
    named = any_port | {"fixed_ips": [{"ip_address": "10.0.0.2"}]}
    for bodies in ([any_port] * 6, [named] * 2, [any_port | {"mac_address": MAC}] * 2):
        with refused("409"):
            api.create_all("port", bodies)
    assert api.list("port") == []
    assert [addresses(port) for port in api.create_all("port", [any_port, named])] == [
        ["10.0.0.3"],
        ["10.0.0.2"],
    ]


def test_a_binding_names_a_node_and_a_move_takes_the_port_down(api, store):
    api.node("hv1")
    port = api.port(api.subnet("10.0.0.0/24"))
    assert (port["status"], port["binding:vif_type"]) == ("DOWN", "unbound")
    bound = api.update("port", port, **{"binding:host_id": "HV1"})
    assert (bound["binding:vif_type"], bound["binding:vif_details"]["bridge_name"]) == ("ovs", "br-int")
    with refused("409 PortBound"):
        api.update("port", port, mac_address=MAC)

    store.set_statuses([Verdict(id=port["id"], model=Port, status="ACTIVE")])
    assert api.update("port", port, name="web", **{"binding:host_id": "hv1"})["status"] == "ACTIVE"
    moved = api.update("port", port, **{"binding:host_id": "hv9"})
    assert (moved["status"], moved["binding:vif_type"]) == ("DOWN", "binding_failed")


def test_the_statements_for_a_port_do_not_grow_with_the_subnet_or_the_bulk(api, statements):
    body = {"network_id": api.subnet("10.0.0.0/8")["network_id"]}

    def to_create(count):
        statements.clear()
        api.create_all("port", [body] * count)
        return list(statements)

    first = to_create(1)
    assert 0 < len(to_create(1000)) < len(first) + 10
    assert to_create(1) == first
