"""Security groups, address groups and port security: Neutron's defaults, duplicates and refusals."""

import pytest

from controller.model.errors import Conflict, Forbidden, NotFound
from controller.model.network import Network
from controller.model.port import Port
from controller.model.security_group import SecurityGroup, SecurityGroupRule
from tests.support.client import path, refused
from tests.support.databases import on_both_databases


def add_rule(api, group, **fields):
    return api.create(
        "security_group_rule", **{"security_group_id": group["id"], "direction": "ingress"} | fields
    )


def outline(group):
    return sorted(
        (r["direction"], r["ethertype"], r["remote_group_id"]) for r in group["security_group_rules"]
    )


@on_both_databases
def test_a_project_has_one_default_group_and_its_ports_get_it(api):
    [default] = api.list("security_group", "project_id=red")
    network = api.create("network", project_id="blue", shared=True)
    egress = [("egress", "IPv4", None), ("egress", "IPv6", None)]

    assert outline(default) == [
        *egress,
        ("ingress", "IPv4", default["id"]),
        ("ingress", "IPv6", default["id"]),
    ]
    assert outline(api.create("security_group", project_id="red", name="web")) == egress
    assert api.names("security_group", "tenant_id=red") == ["default", "web"]
    port = api.create("port", network_id=network["id"], project_id="red")
    assert port["security_groups"] == [default["id"]]
    assert api.create("port", network_id=network["id"], security_groups=[])["security_groups"] == []
    assert api.list("port", f"security_groups={default['id']}") == [port]
    with refused("409 SecurityGroupDefaultAlreadyExists"):
        api.create("security_group", name="Default")
    with refused("409 SecurityGroupCannotUpdateDefault"):
        api.update("security_group", default, name="other")


def test_the_stock_templates_have_neutrons_descriptions_which_their_rules_do_not_take(api):
    described = {(each["direction"], each["description"]) for each in api.list("default_security_group_rule")}
    assert described == {(way, f"Legacy default SG rule for {way} traffic") for way in ("ingress", "egress")}
    assert {rule["description"] for rule in api.create("security_group")["security_group_rules"]} == {""}


def test_rules_that_make_no_sense_are_refused(api):
    group = api.create("security_group")
    for fields, error in [
        ({"direction": "sideways"}, "400 .*direction"),
        ({"ethertype": "IPX"}, "400 SecurityGroupRuleInvalidEtherType.*ethertype"),
        ({"protocol": "carrier-pigeon"}, "400 SecurityGroupRuleInvalidProtocol.*protocol.*tcp"),
        ({"protocol": 256}, "400 .*protocol"),
        ({"protocol": "ipv6-icmp"}, "400 SecurityGroupEthertypeConflictWithProtocol"),
        ({"port_range_min": 1, "port_range_max": 2}, "400 SecurityGroupProtocolRequiredWithPorts"),
        ({"protocol": "dccp", "port_range_min": 1, "port_range_max": 2}, "400 .*only tcp, udp and sctp"),
        ({"protocol": "tcp", "port_range_min": 2, "port_range_max": 1}, "400 SecurityGroupInvalidPortRange"),
        ({"protocol": "tcp", "port_range_min": 2}, "400 SecurityGroupInvalidPortRange"),
        ({"protocol": "udp", "port_range_min": 0, "port_range_max": 1}, "400 SecurityGroupInvalidPortValue"),
        (
            {"protocol": "udp", "port_range_min": 1, "port_range_max": 65536},
            "400 SecurityGroupInvalidPortValue.*port_range_max",
        ),
        ({"protocol": "icmp", "port_range_min": 256}, "400 SecurityGroupInvalidIcmpValue"),
        ({"protocol": "icmp", "port_range_max": 0}, "400 SecurityGroupMissingIcmpType"),
        ({"remote_ip_prefix": "10.0.0.0/33"}, "400 InvalidCIDR.*remote_ip_prefix"),
        ({"security_group_id": "web"}, "404 SecurityGroupNotFound"),
        ({"protocol": "any", "port_range_min": 1, "port_range_max": 2}, "400 .*ProtocolRequiredWithPorts"),
        ({"remote_ip_prefix": "2001:db8::/64"}, "400 SecurityGroupRuleParameterConflict"),
        ({"remote_ip_prefix": "10.0.0.0/8", "remote_group_id": group["id"]}, "400 .*only one"),
        ({"remote_address_group_id": group["id"]}, "404 AddressGroupNotFound"),
    ]:
        with refused(error):
            add_rule(api, group, **fields)
    assert api.show("security_group", group) == group


def test_a_rule_for_everything_has_many_spellings(api):
    for spelling in (
        {"protocol": "any"},
        {"protocol": "ANY", "remote_ip_prefix": "", "remote_group_id": "", "remote_address_group_id": ""},
        {"port_range_min": 1, "port_range_max": 65535},
    ):
        rule = add_rule(api, api.create("security_group"), **spelling)
        assert [rule[name] for name in spelling] == [None] * len(spelling)
    assert api.create("default_security_group_rule", direction="ingress", protocol="any")["protocol"] is None


def test_rules_that_neutron_tells_apart_are_both_kept(api):
    group = api.create("security_group")
    rules = [add_rule(api, group, protocol=protocol) for protocol in (None, 0, "hopopt")]
    rules += [add_rule(api, group, remote_ip_prefix=each) for each in ("10.0.0.0/8", "10.1.2.3/255.0.0.0")]

    assert [rule["protocol"] or rule["remote_ip_prefix"] for rule in rules] == [
        None,
        "0",
        "hopopt",
        "10.0.0.0/8",
        "10.1.2.3/8",
    ]


def test_a_rule_is_a_duplicate_however_it_is_spelt(api):
    group = api.create("security_group")
    first = add_rule(api, group, protocol="TCP", direction="Ingress", ethertype="ipv4")
    near = add_rule(api, group, protocol=6, remote_ip_prefix="10.1.2.3/8")

    assert (near["protocol"], near["remote_ip_prefix"], near["normalized_cidr"]) == (
        "6",
        "10.1.2.3/8",
        "10.0.0.0/8",
    )
    assert add_rule(api, group, protocol="icmp", ethertype="IPv6")["protocol"] == "ipv6-icmp"
    assert api.show("security_group", group)["revision_number"] == group["revision_number"] + 3
    for spelling in ({}, {"remote_ip_prefix": "0.0.0.0/0"}, {"port_range_min": 1, "port_range_max": 65535}):
        with refused(f"409 SecurityGroupRuleExists.*{first['id']}"):
            add_rule(api, group, protocol="6", **spelling)
    with refused("409 DuplicateSecurityGroupRuleInPost"):
        api.create_all(
            "security_group_rule", [{"security_group_id": group["id"], "direction": "ingress"}] * 2
        )


@on_both_databases
def test_what_is_in_use_stays_and_a_group_takes_the_rules_that_name_it(api):
    web, db = api.create("security_group"), api.create("security_group")
    offices = api.create("address_group", addresses=["192.0.2.1"])
    add_rule(api, db, remote_group_id=web["id"])
    add_rule(api, web, remote_address_group_id=offices["id"])
    port = api.port(api.subnet("10.0.0.0/24"), security_groups=[web["id"]])

    with refused(f"409 SecurityGroupInUse.*{port['id']}"):
        api.remove("security_group", web)
    with refused("409 SecurityGroupInUse.*stateful"):
        api.update("security_group", web, stateful=False)
    with refused("409 SecurityGroupConflict"):
        api.update(
            "port", port, security_groups=[web["id"], api.create("security_group", stateful=False)["id"]]
        )
    with refused("409 AddressGroupInUse"):
        api.remove("address_group", offices)
    api.update("port", port, security_groups=None)
    api.remove("security_group", web)
    api.remove("address_group", offices)
    assert outline(api.show("security_group", db)) == outline(db)


def test_addresses_come_and_go_from_an_address_group(api):
    group = api.create("address_group", addresses=["10.0.0.7/24", "10.0.0.0/24"])
    assert api.create("address_group", addresses=None)["addresses"] == []

    def edit(verb, *addresses):
        reply = api.call("PUT", f"{path('address_group', group)}/{verb}_addresses", {"addresses": addresses})
        return reply["address_group"]["addresses"]

    assert edit("add", "2001:DB8::1") == ["10.0.0.0/24", "2001:db8::1/128"]
    with refused("400 AddressesAlreadyExist"):
        edit("add", "10.0.0.0/24", "10.1.0.0/24")
    with refused("404 AddressesNotFound"):
        edit("remove", "10.1.0.0/24")
    assert edit("remove", "10.0.0.0/24") == ["2001:db8::1/128"]


def test_groups_and_address_pairs_need_port_security(api):
    subnet = api.subnet("10.0.0.0/24", api.create("network", port_security_enabled=False))
    pair = {"ip_address": "10.0.0.128/25"}
    plain, secured = (
        api.port(subnet),
        api.port(subnet, port_security_enabled=True, allowed_address_pairs=[pair]),
    )

    assert (plain["port_security_enabled"], plain["security_groups"]) == (False, [])
    assert secured["allowed_address_pairs"] == [pair | {"mac_address": secured["mac_address"]}]
    assert not api.port(subnet, port_security_enabled=True, device_owner="network:dhcp")[
        "port_security_enabled"
    ]
    for port, fields, error in [
        (plain, {"security_groups": secured["security_groups"]}, "400 PortSecurityAndIPRequired"),
        (plain, {"allowed_address_pairs": [pair]}, "409 AddressPairAndPortSecurityRequired"),
        (secured, {"port_security_enabled": False}, "409 PortSecurityPortHasSecurityGroup"),
        (secured, {"allowed_address_pairs": [pair, pair]}, "400 DuplicateAddressPairInRequest"),
        (
            secured,
            {"allowed_address_pairs": [{"mac_address": "02:00:00:00:00:01"}]},
            "400 AllowedAddressPairsMissingIP.*ip_address",
        ),
        (secured, {"security_groups": secured["security_groups"] * 2}, "400 .*duplicate"),
    ]:
        with refused(error):
            api.update("port", port, **fields)
    api.update("port", secured, port_security_enabled=False, security_groups=[], allowed_address_pairs=[])


def test_a_tenant_loosens_nothing_that_is_not_theirs(users):
    admin, red, blue = users
    shared, theirs = admin.create(Network, shared=True), blue.create(SecurityGroup)
    port = red.create(Port, network_id=shared)
    [default] = red.sees(SecurityGroup)

    for fields in (
        {"port_security_enabled": False, "security_groups": []},
        {"allowed_address_pairs": [{"ip_address": "0.0.0.0/0"}]},
        {"device_owner": "network:dhcp"},
        {"device_owner": "Network:router_interface"},
    ):
        with pytest.raises(Forbidden):
            red.create(Port, network_id=shared, **fields)
        with pytest.raises(Forbidden):
            red[Port].update(port, fields)
    with pytest.raises(NotFound):
        red[Port].update(port, {"security_groups": [theirs]})
    for fields in ({"security_group_id": theirs}, {"security_group_id": default, "remote_group_id": theirs}):
        with pytest.raises(NotFound):
            red.create(SecurityGroupRule, direction="ingress", **fields)
    red[Port].delete(port)
    with pytest.raises(Conflict, match="Only an admin"):
        red[SecurityGroup].delete(default)
