"""What a real Neutron showed, and variations of it."""

import copy
import uuid
from dataclasses import replace

import pytest

from controller.apps.dhcp.api.servers import DhcpPlacement
from controller.apps.loadbalancer.model import VIP_OWNER, Listener, LoadBalancer, Member
from controller.importing.inventory import accept_inventory
from controller.importing.run import run_import
from controller.model.errors import Forbidden
from controller.model.network import Network
from controller.model.port import Port
from controller.model.rbac_policy import RbacPolicy
from controller.model.router import Router
from controller.model.security_group import SecurityGroup
from controller.services.caller import Caller
from controller.services.service import Context
from controller.settings import Settings
from tests.support.databases import on_both_databases
from tests.support.features import PLUGINS, REGISTRY
from tests.system.importing.neutron import named, recorded

ADMIN = Caller("default", frozenset({"admin"}))


def bring(store, resources, caller=ADMIN, progress=lambda *_: None, source="http://old", **options):
    inventory = accept_inventory({"source": source, "resources": copy.deepcopy(resources)})
    return run_import(Settings(), store, PLUGINS, caller, inventory, False, progress, **options)


def said(report, verdict):
    return {(each.kind, each.name): each.reason for each in report.remarks if each.verdict == verdict}


def stored(store, model, **equal):
    with store.reading() as tx:
        return tx.find(model, **equal)


@on_both_databases
def test_each_resource_is_carried_over_or_named_and_an_interrupted_run_leaves_nothing(store):
    neutron = recorded()

    def interrupt(kind, done, total):
        if kind == "floatingip":
            raise InterruptedError

    with pytest.raises(InterruptedError):
        bring(store, neutron, progress=interrupt)
    with pytest.raises(Forbidden):
        bring(store, neutron, Caller("red", frozenset({"member", "service"})))
    assert store.head() == 0

    report = bring(store, neutron)
    kept = {id_ for _, id_ in store.snapshot().records}
    absent = {each.id for each in report.remarks if each.verdict in ("left out", "not needed")}
    shown = {each["id"] for items in neutron.values() for each in items}
    assert shown - kept == shown & absent
    assert {name or kind for kind, name in said(report, "left out")} == {
        *("lip", "md5", "multi", "10.5.0.0/24", "on-multi", "sriov"),
        *("minimum_bandwidth_rule", "security_group_rule"),
    }
    assert {name for _, name in said(report, "partly")} == {"dvr", "speaker", "vpn", ""}
    assert "baryon node move" in said(report, "partly")["host", ""]
    assert {kind for kind, _ in said(report, "not needed")} == {"network", "subnet", "port"}

    ports = {port.id: port for port in stored(store, Port)}
    for theirs in (each for each in neutron["port"] if each["id"] not in absent):
        ours = ports[theirs["id"]]
        assert (ours.mac_address, ours.project_id) == (theirs["mac_address"], theirs["project_id"])
        assert [each.ip_address for each in ours.fixed_ips] == [
            each["ip_address"] for each in theirs["fixed_ips"]
        ]
        if theirs["name"] == "child":
            assert ours.device_id == neutron["trunk"][0]["id"]
        elif not ours.trusted:
            assert (ours.host_id, ours.device_id) == (theirs["binding:host_id"], theirs["device_id"])
            assert ours.security_groups == tuple(sorted(theirs["security_groups"]))
    assert {port.device_owner for port in ports.values() if port.trusted} == {
        f"network:{each}"
        for each in ("dhcp", "router_interface", "router_gateway", "floatingip", "local_ip", "vpn_service")
    }
    assert [router.enable_snat for router in stored(store, Router, name="ha")] == [False]
    # It is external for two projects, and must not become so for all.
    [exclusive] = stored(store, Network, name="private-ext")
    assert exclusive.external
    assert "*" not in [each.target_tenant for each in stored(store, RbacPolicy, object_id=exclusive.id)]

    with store.writing() as tx:  # as when a node is added before any shim runs
        DhcpPlacement(Context(ADMIN, tx, Settings(), REGISTRY)).place(
            named(neutron, "network", "front")["id"]
        )
    assert len([port for port in stored(store, Port) if port.serves_dhcp]) == 4

    revision = store.head()
    assert bring(store, neutron).remarks == report.remarks
    # Nothing is deleted for being absent from another cloud, or from one that no longer serves its kind.
    bring(
        store, {kind: [] for kind in neutron if kind != "default_security_group_rule"}, source="http://other"
    )
    bring(store, {"network": neutron["network"]})
    assert store.head() == revision


def test_no_port_becomes_more_open_than_it_was(store):
    neutron = recorded()
    [guarded] = named(neutron, "firewall_group", "edge")["ports"]
    rule, guest = named(neutron, "firewall_rule", "no-telnet"), named(neutron, "port", "web1")

    def enabled():
        return [stored(store, Port, id=id_)[0].admin_state_up for id_ in (guarded, guest["id"])]

    # The target uses a default group of its own for one project.
    project = named(neutron, "port", "b")["project_id"]
    with store.writing() as tx:
        context = Context(replace(ADMIN, project_id=project), tx, Settings(), REGISTRY)
        network = context.service(Network).add(network_type="geneve")
        context.service(Port).add(network_id=network.id)
    rule["source_firewall_group_id"] = str(uuid.uuid4())
    named(neutron, "network", "db")["pvlan"] = True
    named(neutron, "port", "open")["id"] = "not an id"
    named(neutron, "port", "bare")["dns_name"] = "bare.elsewhere.test."
    report = bring(store, neutron)
    left_out = said(report, "left out")
    assert "in use" in left_out["security_group", "default"] and "UUID" in left_out["port", "open"]
    assert {("firewall_group", "edge"), ("network", "db"), ("port", "c")} < left_out.keys()
    assert "without dns_name" in said(report, "partly")["port", "bare"]
    assert [(port.filtered, port.security_groups) for port in stored(store, Port, name="b")] == [(True, ())]
    assert enabled() == [False, True]
    assert [each.id for each in report.remarks if each.verdict == "closed"] == [guarded]
    revision = store.head()
    assert bring(store, neutron).remarks == [each for each in report.remarks if each.verdict != "removed"]
    assert store.head() == revision

    # The firewall can come now, and a port changes in a way that Baryon cannot follow.
    del rule["source_firewall_group_id"]
    guest |= {"binding:vnic_type": "direct", "security_groups": []}
    assert said(bring(store, neutron), "closed").keys() == {("port", "web1")}
    assert enabled() == [True, False]


def test_a_router_whose_vpn_is_left_out_sends_nothing_in_the_clear(store):
    neutron = recorded()
    [service] = neutron["vpnservice"]
    neutron["ipsec_site_connection"] = [
        {"id": str(uuid.uuid4()), "name": "office", "vpnservice_id": service["id"]}
    ]

    def is_open():
        [gateway] = stored(store, Port, device_id=service["router_id"], device_owner="network:router_gateway")
        return gateway.admin_state_up

    assert ("ipsec_site_connection", "office") in said(bring(store, neutron), "left out")
    assert not is_open()
    bring(store, neutron | {"ipsec_site_connection": []})
    assert is_open()


def test_octavias_load_balancers_take_over_their_ports(store):
    """The fields are those of Octavia's API reference."""
    neutron = recorded()
    template = named(neutron, "port", "db1")
    owner, subnet_id = {"project_id": template["project_id"]}, template["fixed_ips"][0]["subnet_id"]

    def add(kind, name, **fields):
        item = {"id": str(uuid.uuid4()), "name": name, "created_at": "2026-01-02T03:04:05"} | owner | fields
        neutron.setdefault(kind, []).append(item)
        return item["id"]

    def balancer(name, number, *groups):
        id_, address = str(uuid.uuid4()), f"10.2.0.{number}"
        own = add("security_group", f"lb-{id_}")
        port = {"device_owner": "Octavia", "device_id": f"lb-{id_}", "admin_state_up": False}
        port |= {"network_id": template["network_id"], "security_groups": list(groups) or [own]}
        port_id = add(
            "port", f"octavia-lb-{id_}", fixed_ips=[{"subnet_id": subnet_id, "ip_address": address}], **port
        )
        vip = {"vip_port_id": port_id, "vip_address": address, "vip_subnet_id": subnet_id}
        return add(
            "loadbalancer", name, id=id_, provider="amphora", flavor_id="large", vip_qos_policy_id=None, **vip
        )

    taken = {fixed["ip_address"] for port in neutron["port"] for fixed in port["fixed_ips"]}
    first, second, *_ = (number for number in range(10, 20) if f"10.2.0.{number}" not in taken)
    parent = {"loadbalancers": [{"id": balancer("shop", first)}]}
    balancer("guarded", second, *template["security_groups"])
    persistence = {"type": "SOURCE_IP", "cookie_name": None, "persistence_timeout": None}
    pool = add(
        "pool", "", protocol="HTTP", lb_algorithm="ROUND_ROBIN", session_persistence=persistence, **parent
    )
    add("member", "", pool_id=pool, address=template["fixed_ips"][0]["ip_address"], protocol_port=80)
    plain = parent | {"default_pool_id": pool, "client_authentication": "NONE", "allowed_cidrs": None}
    add("listener", "http", protocol="HTTP", protocol_port=80, l7policies=[], **plain)
    add(
        "listener",
        "ruled",
        protocol="HTTP",
        protocol_port=81,
        l7policies=[{"id": str(uuid.uuid4())}],
        **plain,
    )
    add("listener", "sctp", protocol="SCTP", protocol_port=53, **parent)
    exposed = add("listener", "exposed", protocol="HTTP", protocol_port=82, **plain)
    policy = add("l7policy", "", listener_id=exposed, action="REJECT", position=1)
    add("l7rule", "twice", l7policy_id=policy, type="PATH", compare_type="REGEX", value=r"(a)\1")

    report = bring(store, neutron)
    left_out = {("listener", "ruled"), ("listener", "sctp"), ("l7rule", "twice")}
    assert left_out < said(report, "left out").keys()
    assert "flavor_id" in said(report, "partly")["loadbalancer", "shop"]
    [shop], [guarded] = (stored(store, LoadBalancer, name=name) for name in ("shop", "guarded"))
    assert (shop.vip_address, shop.borrows_port, shop.created_at) == (
        f"10.2.0.{first}",
        False,
        "2026-01-02T03:04:05Z",
    )
    listeners = {each.name: (each.default_pool_id, each.admin_state_up) for each in stored(store, Listener)}
    assert listeners == {"http": (pool, True), "exposed": (pool, False)}
    assert [member.pool_id for member in stored(store, Member)] == [pool]
    ports = stored(store, Port, device_owner=VIP_OWNER, admin_state_up=True)
    assert {each.id: list(each.security_groups) for each in ports} == {
        shop.vip_port_id: [],
        guarded.vip_port_id: template["security_groups"],
    }
    assert stored(store, SecurityGroup, name=f"lb-{shop.id}")


def test_a_port_loses_only_the_multicast_part_of_its_pairs(store):
    neutron = recorded()
    pairs = [{"ip_address": each} for each in ("224.0.0.18", "10.0.0.99", "192.0.0.0/2")]
    named(neutron, "port", "b")["allowed_address_pairs"] = pairs

    assert "multicast" in said(bring(store, neutron), "partly")["port", "b"]
    [port] = stored(store, Port, name="b")
    assert [pair.ip_address for pair in port.allowed_address_pairs] == [
        "10.0.0.99",
        "192.0.0.0/3",
        "240.0.0.0/4",
    ]
