import uuid

import pytest

from controller.apps.dhcp.api.servers import DhcpPlacement
from controller.model.shim import Shim
from controller.services.caller import Caller
from controller.services.service import Context
from controller.settings import Settings
from tests.support.client import refused
from tests.support.features import REGISTRY


def option(name, value):
    return {"opt_name": name, "opt_value": value, "ip_version": 4}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"dns_name": "web\n"}, "not a DNS name"),
        ({"dns_name": "web,10.0.0.66"}, "not a DNS name"),
        ({"dns_name": "web.elsewhere."}, "must lie in 'openstacklocal'"),
        ({"dns_name": "10.0.0.66"}, "last label is a number"),
        ({"dns_name": ".".join(["a" * 59] * 4)}, "longer than 253"),
        ({"extra_dhcp_opts": [option("67", "a\ntag:x,3,10.0.0.66")]}, "one printable line"),
        ({"extra_dhcp_opts": [option("tag:x,3", "10.0.0.66")]}, "no name of a DHCPv4 option"),
        ({"extra_dhcp_opts": [option("router", '10.0.0.1,"x"')]}, "must be addresses"),
        ({"extra_dhcp_opts": [option("54", "10.0.0.66")]}, "the server's own"),
        ({"extra_dhcp_opts": [option("mtu", "70000")]}, "from 0 to 65535"),
        ({"extra_dhcp_opts": [option("28", "all")]}, "must be addresses"),
    ],
)
def test_what_dnsmasq_could_misread_is_refused(api, fields, complaint):
    with refused(f"400.*{complaint}"):
        api.port(api.subnet("10.0.0.0/24"), **fields)


def test_an_update_merges_options_and_a_name_lies_in_the_networks_domain(api):
    subnet = api.subnet("10.0.0.0/24", api.create("network", dns_domain="example.org."))
    held = [option("bootfile-name", "a"), option("mtu", "1400")]
    port = api.port(subnet, "10.0.0.5", dns_name="Web", extra_dhcp_opts=held)

    port = api.update("port", port, extra_dhcp_opts=[option("MTU", None), option("66", "tftp")])

    assert port["extra_dhcp_opts"] == [held[0], option("66", "tftp")]
    assert port["dns_assignment"] == [
        {"ip_address": "10.0.0.5", "hostname": "web", "fqdn": "web.example.org."}
    ]


def test_a_name_may_have_several_labels(api):
    subnet = api.subnet("10.0.0.0/24", api.create("network", dns_domain="example.org."))
    for name, fqdn in {
        "web.example.com": "web.example.com.example.org.",
        "web.eu.example.org.": "web.eu.example.org.",
        "web.example.org": "web.example.org.",
        "web.openstacklocal.": "web.openstacklocal.",
        "web.": "web.example.org.",
    }.items():
        port = api.port(subnet, dns_name=name)
        [assigned] = port["dns_assignment"]
        assert (port["dns_name"], assigned["hostname"], assigned["fqdn"]) == (name, name, fqdn)


def test_each_network_goes_to_the_two_least_loaded_shims(api, store):
    nodes = [api.node(f"hv{number}", number) for number in (1, 2, 3)]
    networks = [api.subnet("10.0.0.0/24")["network_id"] for _ in range(3)]

    with store.writing() as tx:
        tx.insert([Shim(id=str(uuid.uuid4()), node_id=node["id"]) for node in nodes])
        for network_id in networks:
            DhcpPlacement(Context(Caller.admin(""), tx, Settings(), REGISTRY)).place(network_id)

    agents = api.list("agent", "agent_type=DHCP agent")
    assert [agent["configurations"]["networks"] for agent in agents] == [2, 2, 2]
