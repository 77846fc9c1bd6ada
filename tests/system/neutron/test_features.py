"""Each feature, asked of Neutron and shown by packets."""

import json
from contextlib import contextmanager

import pytest

from controller.lab.api import ApiError
from controller.lab.plan import METADATA_ADDRESS
from controller.lab.waiting import wait_until
from controller.model.security_group import MAX_ADDRESSES
from tests.features.qos.support import POLICIES_PATH, add_rule, gateway_with, policy
from tests.features.qos.test_traffic import TRICKLE, limited
from tests.support.vlans import VlanInstance
from tests.support.what_if import Change, what_if

OUTSIDE = "203.0.113.1"


def test_a_port_is_active_only_while_its_node_has_its_flows(cloud):
    network = cloud.network("10.0.0.0/24")
    web, port = cloud.guest(network, on="hv1"), cloud.port(network, on="hv2")
    assert (port["binding:vif_type"], port["binding:vif_details"]["datapath_type"]) == ("ovs", "netdev")
    assert cloud.port(network, on="nowhere")["binding:vif_type"] == "binding_failed"
    cloud.converge()
    assert cloud.status(port) == "DOWN"

    db = cloud.plug(port, "hv2")
    assert cloud.status(port) == "ACTIVE"
    assert web.pings(db.ip)
    assert not cloud.guest(cloud.network("10.0.0.0/24"), "10.0.0.250").pings(db.ip)

    cloud.update(port, admin_state_up=False)
    cloud.becomes(port, "DOWN")
    assert not web.pings(db.ip)
    cloud.update(port, admin_state_up=True)
    cloud.becomes(port, "ACTIVE")

    # Nova waits for the port to turn ACTIVE again before it migrates, and then activates the other binding.
    bindings = f"/v2.0/ports/{port.id}/bindings"
    as_nova = {"headers": {"X-Roles": "service"}}
    cloud.api.http.post(bindings, json={"binding": {"host": "hv1"}}, **as_nova).raise_for_status()
    migrating = {"port": {"binding:profile": {"migrating_to": "hv1"}}}
    reply = cloud.api.http.put(f"/v2.0/ports/{port.id}", json=migrating, **as_nova)
    assert reply.json()["port"]["status"] == "DOWN"
    cloud.becomes(port, "ACTIVE")
    cloud.api.http.put(f"{bindings}/hv1/activate", **as_nova).raise_for_status()
    assert cloud.baryon_api.get("port", port.id)["binding:host_id"] == "hv1"
    assert web.pings(cloud.plug(port, "hv1").ip)


def test_nodes_show_as_agents_and_only_honoured_extensions_are_listed(cloud):
    agents = cloud.api.list("agent", host="hv1")
    assert {each["agent_type"] for each in agents if each["alive"]} == {
        *("Open vSwitch agent", "L3 agent", "DHCP agent")
    }
    assert cloud.api.get("agent", agents[0]["id"])["host"] == "hv1"
    listed, native = (
        {each["alias"] for each in api.list("extension")} for api in (cloud.api, cloud.baryon_api)
    )
    assert {
        "router",
        "trunk",
        "qos",
        "qos-fip",
        "floating-ip-port-forwarding",
        "address-group",
    } <= listed & native
    assert not listed & {"multi-provider", "dvr", "qos-bw-minimum-ingress", "dhcp_agent_scheduler", "qinq"}


def test_security_groups_address_groups_and_pairs(cloud):
    network, group = cloud.network("10.0.0.0/24"), cloud.security_group()
    web, db = cloud.guest(network, "10.0.0.5"), cloud.guest(network, on="hv2", security_groups=[group.id])
    assert not web.tcp(db, 80)
    rule = cloud.rule(
        group, protocol="tcp", port_range_min=80, port_range_max=80, remote_group_id=cloud.open_group.id
    )
    assert web.tcp(db, 80)
    assert not web.tcp(db, 81)
    cloud.delete(rule)
    assert not web.tcp(db, 80)

    office = cloud.create("address_group", name="office", addresses=["10.0.0.5/32", "10.0.0.200/32"])
    cloud.rule(group, protocol="icmp", remote_address_group_id=office.id)
    assert web.pings(db.ip)
    cloud.act(office, "remove_addresses", addresses=["10.0.0.5/32"])
    assert not web.pings(db.ip)

    def pings_from_pair():
        return web.host.run("ping", "-c1", "-w3", "-I", "10.0.0.200", db.ip, check=False).returncode == 0

    web.add_address("10.0.0.200/24")
    assert not pings_from_pair()
    cloud.update(web.port, allowed_address_pairs=[{"ip_address": "10.0.0.200"}])
    db.forget_neighbours()
    assert pings_from_pair()


def test_dhcp_and_metadata_come_from_ports_that_neutron_made(cloud):
    network = cloud.network()
    subnet = cloud.subnet(network, "10.0.0.0/24", enable_dhcp=True)

    def servers():
        return cloud.api.list("port", network_id=network.id, device_owner="network:dhcp")

    wait_until(lambda: [each["status"] for each in servers()] == ["ACTIVE"] * 2, "two DHCP servers")
    guest = cloud.guest(network, dhcp=True, device_id="instance-1")
    assert guest.host.dhcp.lease()["serverid"] in {each["fixed_ips"][0]["ip_address"] for each in servers()}
    assert f"inet {guest.ip}/24" in guest.run("ip", "address")
    asked = guest.run("curl", "--silent", "--noproxy", "*", "--retry", "5", f"http://{METADATA_ADDRESS}/")
    assert json.loads(asked) == {"uuid": "instance-1", "project_id": cloud.project_id, "address": guest.ip}

    cloud.update(subnet, enable_dhcp=False)
    wait_until(lambda: not servers(), "the DHCP ports to go")
    cloud.router(network)
    wait_until(lambda: [each["fixed_ips"] for each in servers()] == [[], []], "servers for metadata alone")


def test_routers_floating_ips_and_port_forwarding(cloud):
    front, back, public = (
        cloud.network("10.0.0.0/24", "fd00:1::/64"),
        cloud.network("10.0.1.0/24"),
        cloud.public(),
    )
    web, db, outside = cloud.guest(front), cloud.guest(back, on="hv2"), cloud.outside
    assert not web.pings(db.ip)
    router = cloud.router(front, back, gateway=public, snat=True)
    assert web.pings(db.ip)
    assert web.pings(cloud.api.list("subnet", network_id=front.id, ip_version=6)[0]["gateway_ip"])
    assert web.tcp(outside) == router.ip

    db.add_address("192.168.7.1/32")
    cloud.update(db.port, allowed_address_pairs=[{"ip_address": "192.168.7.1"}])
    assert not web.pings("192.168.7.1")
    cloud.update(router, routes=[{"destination": "192.168.7.0/24", "nexthop": db.ip}])
    assert web.pings("192.168.7.1")
    cloud.update(router, routes=[])
    assert not web.pings("192.168.7.1")

    floating = cloud.floating_ip(public, web, fixed_ip_address=web.ip)
    cloud.becomes(floating, "ACTIVE")
    assert outside.tcp(web, address=floating.ip) == OUTSIDE
    cloud.update(floating, port_id=None)
    cloud.becomes(floating, "DOWN")
    assert not outside.tcp(web, address=floating.ip)

    forwarding = cloud.forward(floating, "tcp", 2222, db, 22)
    assert outside.tcp(db, 22, address=floating.ip, dialled_port=2222) == OUTSIDE
    path = f"/v2.0/floatingips/{floating.id}/port_forwardings/{forwarding['id']}"
    cloud.api.call("PUT", path, {"port_forwarding": {"external_port": 2223}})
    cloud.converge()
    assert outside.tcp(db, 22, address=floating.ip, dialled_port=2223) == OUTSIDE
    assert not outside.tcp(db, 22, address=floating.ip, dialled_port=2222)

    cloud.api.call("DELETE", path)
    cloud.converge()
    assert not outside.tcp(db, 22, address=floating.ip, dialled_port=2223)
    cloud.delete(floating)
    cloud.update(router, external_gateway_info={})
    assert not web.pings(OUTSIDE)


def test_a_new_subnet_does_not_interrupt_the_ports_that_neutron_puts_on_it(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network), cloud.guest(network, on="hv2")
    assert web.pings(db.ip)
    log = cloud.lab.controllers["controller1"].server.log
    size = log.stat().st_size
    cloud.subnet(network, "fd00:2::/64", enable_dhcp=True, ipv6_address_mode="slaac")
    assert len(cloud.baryon_api.get("port", web.port.id)["fixed_ips"]) == 2
    assert f"{web.port.id} is not as Neutron has it".encode() not in log.read_bytes()[size:]
    assert web.pings(db.ip)


def test_qos_limits_a_port_and_a_gateway(cloud):
    network, public = cloud.network("10.0.0.0/24"), cloud.public()
    web, db = cloud.guest(network), cloud.guest(network, on="hv2")
    router, policy_id = (
        cloud.router(network, gateway=public, snat=True),
        policy(cloud.api, project_id=cloud.project_id),
    )
    assert web.pings(db.ip)
    cloud.update(web.port, qos_policy_id=policy_id)
    assert not limited(web, db)
    rule = add_rule(cloud.api, policy_id, **TRICKLE)
    cloud.converge()
    assert limited(web, db)

    assert db.pings(OUTSIDE)
    cloud.update(router, **gateway_with(public.id, policy_id))
    assert limited(db, cloud.outside)
    cloud.api.call("DELETE", f"{POLICIES_PATH}/{policy_id}/bandwidth_limit_rules/{rule['id']}")
    cloud.converge()
    assert not limited(web, db)


def test_a_trunk_carries_its_subports(cloud):
    native, tagged = cloud.network("10.0.0.0/24"), cloud.network("10.0.1.0/24")
    peer, parent, child = cloud.guest(tagged, on="hv2"), cloud.port(native), cloud.port(tagged)
    trunk = cloud.create("trunk", port_id=parent.id)
    inside = VlanInstance(cloud, parent, "hv1").interface(child, 100)
    cloud.becomes(trunk, "ACTIVE")
    assert not inside.pings(peer.ip)

    cloud.act(
        trunk,
        "add_subports",
        sub_ports=[{"port_id": child.id, "segmentation_type": "vlan", "segmentation_id": 100}],
    )
    cloud.becomes(trunk, "ACTIVE")
    cloud.becomes(child, "ACTIVE")
    inside.forget_neighbours()
    assert inside.pings(peer.ip)
    cloud.act(trunk, "remove_subports", sub_ports=[{"port_id": child.id}])
    assert not inside.pings(peer.ip)
    assert cloud.api.get("port", child.id)["device_owner"] == ""


def test_what_baryon_cannot_do_is_refused_before_the_commit(cloud):
    network, group = cloud.network("10.0.0.0/24"), cloud.security_group()
    on = {"network_id": network.id}
    for kind, fields, cause in (
        ("port", on | {"binding:vnic_type": "direct"}, "vnic_type"),
        ("port", on | {"extra_dhcp_opts": [{"opt_name": "no-such", "opt_value": "1"}]}, "extra_dhcp_opts"),
        ("subnet", on | {"ip_version": 6, "cidr": "fd00:9::/64", "dns_nameservers": ["fd00::"]}, "dnsmasq"),
        ("network", {"provider:network_type": "vlan", "vlan_transparent": True}, "tags"),
        (
            "security_group_rule",
            {"security_group_id": group.id, "direction": "ingress", "protocol": "dccp"}
            | {"port_range_min": 1, "port_range_max": 2},
            "port range",
        ),
    ):
        before = cloud.api.list(kind, fields="id")
        with pytest.raises(ApiError, match=f"got 400.*Baryon cannot do that.*{cause}"):
            cloud.create(kind, **fields)
        assert cloud.api.list(kind, fields="id") == before


def test_routes_floating_ips_address_groups_pools_and_qos_rules_are_checked_too(cloud):
    api, network = cloud.api, cloud.network("10.0.0.0/24")
    public = cloud.network("192.0.2.0/24", **{"router:external": True})
    router, port = cloud.router(network, gateway=public, snat=True), cloud.port(network)
    floating, office = cloud.floating_ip(public), cloud.create("address_group", addresses=["10.1.0.0/16"])
    policy_id = policy(api, project_id=cloud.project_id)

    @contextmanager
    def refused(cause):
        def state():
            own = {"project_id": cloud.project_id}
            return (
                [api.list(kind, **own) for kind in ("router", "address_group", "subnetpool")],
                [each["port_id"] for each in api.list("floatingip", **own)],
                api.list("port", network_id=public.id, fields="id"),
                api.call("GET", f"{POLICIES_PATH}/{policy_id}"),
            )

        before = state()
        with pytest.raises(ApiError, match=f"got 400.*Baryon cannot do that.*{cause}"):
            yield
        assert state() == before

    mixed = {"routes": [{"destination": "fd00:9::/64", "nexthop": "10.0.0.9"}]}
    with refused("IP versions"):
        api.update("router", router.id, **mixed)
    with refused("IP versions"):
        api.act("router", router.id, "add_extraroutes", router=mixed)

    many = [f"10.0.{number // 256}.{number % 256}/32" for number in range(MAX_ADDRESSES + 1)]
    with refused(MAX_ADDRESSES):
        cloud.create("address_group", addresses=many)
    with refused(MAX_ADDRESSES):
        api.act("address_group", office.id, "add_addresses", addresses=many[1:])

    pool = cloud.create("subnetpool", name="pool", prefixes=["10.200.0.0/16"])
    cloud.cleanup.callback(api.delete, "subnetpool", pool.id)
    with refused("prefixes"):
        cloud.create("subnetpool", name="large", prefixes=many[::2])
    with refused("prefixes"):
        api.update("subnetpool", pool.id, prefixes=[*pool["prefixes"], *many[::2]])

    with refused("guarantee"):
        rule = {"minimum_bandwidth_rule": {"min_kbps": 1000}}
        api.call("POST", f"{POLICIES_PATH}/{policy_id}/minimum_bandwidth_rules", rule)

    path = f"/v2.0/floatingips/{floating.id}/port_forwardings"
    fields = {"protocol": "tcp", "external_port": 1, "internal_port": 1, "internal_port_id": port.id}
    fields["internal_ip_address"] = port["fixed_ips"][0]["ip_address"]
    with refused("protocol"):
        api.call("POST", path, {"port_forwarding": fields | {"protocol": "sctp"}})
    made = api.call("POST", path, {"port_forwarding": fields})["port_forwarding"]
    with refused("protocol"):
        api.call("PUT", f"{path}/{made['id']}", {"port_forwarding": {"protocol": "sctp"}})
    assert [each["protocol"] for each in api.call("GET", path)["port_forwardings"]] == ["tcp"]
    api.call("DELETE", f"{path}/{made['id']}")

    # The router now has the port's address on its outside too.
    api.update("floatingip", floating.id, port_id=port.id)
    api.update("floatingip", floating.id, port_id=None)
    cloud.subnet(public, "10.0.0.0/16")
    with refused("would send"):
        cloud.create("floatingip", floating_network_id=public.id, port_id=port.id)
    with refused("would send"):
        api.update("floatingip", floating.id, port_id=port.id)


def test_baryon_refuses_writes_and_still_explains(cloud):
    network, group = cloud.network("10.0.0.0/24"), cloud.security_group()
    web = cloud.guest(network, name="web")
    db = cloud.guest(network, on="hv2", security_groups=[group.id])
    rule, baryon = cloud.rule(group, protocol="icmp"), cloud.baryon_api
    with pytest.raises(ApiError, match=r"got 409.*Use Neutron's API"):
        baryon.delete("security_group_rule", rule.id)

    assert "delivered" in cloud.baryon("trace", web.port.id, db.port.id, "icmp").stdout.lower()
    assert "dropped" in cloud.baryon("trace", web.port.id, db.port.id, "tcp/80", check=False).stdout.lower()
    assert db.port.id in str(
        what_if(baryon.http, Change.delete("security_group_rule", rule.id)).json()["lost"]
    )
    assert web.port.id in str(baryon.call("GET", "/baryon/v1/topology", project=cloud.project_id))

    log = {"resource_type": "security_group", "target_id": db.port.id, "project_id": cloud.project_id}
    baryon.call("POST", "/v2.0/log/logs", {"log": log})
    cloud.converge()
    assert not web.tcp(db, 80)
    wait_until(
        lambda: baryon.call("GET", "/baryon/v1/flow-log", port=db.port.id, event="drop")["entries"], "a drop"
    )
