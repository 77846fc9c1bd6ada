"""Pushes in any order, and the resync."""

import copy
import random
import time
import uuid

import pytest

from baryon_neutron.client import ROOT, Refused
from baryon_neutron.sync import StrangeDatabase
from controller.model.network import Network
from controller.model.router import MAX_HOP_SETS
from controller.model.router_port import RouterPort
from tests.features.neutron.source import Database, addresses
from tests.support.client import refused


def ids(api, kind):
    return {each["id"] for each in api.list(kind)}


def test_an_older_reading_never_wins_and_the_deleted_never_returns(rig, neutron):
    subnet, api, sync = neutron.network(), rig.api, neutron.sync
    kept, gone = neutron.port(subnet, 5), neutron.port(subnet, 6)
    sync.resync(everything=False)
    both = {"port": [kept["id"], gone["id"]]}
    for number in range(3):
        neutron.change(kept, name=f"revision {number}")
        sync.push(both)
    sync.push({"router": [kept["id"]]}, may_be_gone=True)  # as a forged device_id would have it
    kept["name"] = "the same revision, read later"
    sync.push(both)
    del neutron.items["port"][gone["id"]]
    sync.push(both, may_be_gone=True)
    older = {"database": neutron.id, "read_at": time.time()}
    older["resources"] = {"port": [kept | {"name": "old", "revision_number": 2}]}

    for push in random.Random(1).sample([*neutron.pushes, older], len(neutron.pushes) + 1):
        api.call("POST", f"{ROOT}/push", push)
        assert api.names("port") == ["the same revision, read later"]
    with refused("400.*clocks"):  # a deletion is not remembered for ever
        api.call("POST", f"{ROOT}/push", older | {"read_at": time.time() - 86400})

    # Neutron's database is restored from a backup.
    neutron.items["port"] = {
        each["id"]: each | {"name": "restored", "revision_number": 1} for each in (kept, gone)
    }
    api.call("DELETE", f"{ROOT}/revisions")
    sync.resync(everything=False)
    assert api.names("port") == ["restored", "restored"]


def test_a_binding_that_changed_and_changed_back_outlasts_the_late_push_between(rig, neutron):
    port = neutron.port(neutron.network(), 5) | {"binding:profile": {}}
    neutron.sync.resync(everything=False)
    late = {"database": neutron.id, "read_at": time.time()}
    late["resources"] = {"port": [port | {"binding:profile": {"migrating_to": "hv2"}}]}

    neutron.sync.push({"port": [port["id"]]})
    rig.api.call("POST", f"{ROOT}/push", late)
    assert rig.api.show("port", port)["binding:profile"] == {}
    rig.api.call("POST", f"{ROOT}/push", late | {"read_at": time.time()})
    assert rig.api.show("port", port)["binding:profile"] == {"migrating_to": "hv2"}


@pytest.mark.parametrize("restored", [False, True])
def test_forgetting_revisions_keeps_account_of_a_deleted_network_that_is_still_used(rig, neutron, restored):
    subnet = neutron.network()
    neutron.port(subnet, 5)
    neutron.sync.resync(everything=False)
    backup, network_id = copy.deepcopy(neutron.items), subnet["network_id"]
    neutron.items.clear()
    # The push of the port's deletion was lost.
    assert not neutron.sync.push({"network": [network_id]}, may_be_gone=True)

    if restored:
        neutron.items = backup
    rig.api.call("DELETE", f"{ROOT}/revisions")
    neutron.sync.push({"security_group": [neutron.add("security_group")["id"]]})
    neutron.sync.resync(everything=False)
    assert ids(rig.api, "network") == ({network_id} if restored else set())


def test_a_resync_removes_allow_rules_first_and_takes_no_list_for_a_deletion(rig, neutron, monkeypatch):
    subnet, group, api, sync = neutron.network(), neutron.add("security_group"), rig.api, neutron.sync
    rule, ports = neutron.rule(group), [neutron.port(subnet, number, group) for number in (5, 6, 7)]
    sync.resync(everything=False)
    assert ids(api, "security_group") == {group["id"]}

    head = rig.store.head()
    sync.resync(everything=True)
    for shown in (0, 1):
        with monkeypatch.context() as patch:
            patch.setattr(
                neutron, "revisions", lambda kind, n=shown: dict.fromkeys(list(neutron.items[kind])[:n], 1)
            )
            sync.resync(everything=False)
    # Neutron is pointed at a new database, and somebody uses it.
    strange = Database(str(api.base_url))
    with pytest.raises(Refused, match="another database"):
        strange.sync.push({"security_group": [strange.add("security_group")["id"]]})
    with pytest.raises(StrangeDatabase, match="nothing is deleted"):
        strange.sync.resync(everything=True)
    assert rig.store.head() == head

    # Two ports have exchanged their addresses meanwhile, and a new one has that of a deleted one.
    del neutron.items["security_group_rule"][rule["id"]], neutron.items["port"][ports[2]["id"]]
    neutron.change(ports[0], fixed_ips=addresses(subnet, 6))
    neutron.change(ports[1], fixed_ips=addresses(subnet, 5))
    ports[2] = neutron.port(subnet, 7)
    neutron.pushes.clear()
    sync.resync(everything=False)
    assert (neutron.pushes[0]["deleted"], neutron.pushes[0]["resources"]) == (
        {"security_group_rule": [rule["id"]]},
        {},
    )
    assert ids(api, "security_group_rule") == set()
    assert {each["id"]: (each["fixed_ips"], each["admin_state_up"]) for each in api.list("port")} == {
        each["id"]: (each["fixed_ips"], True) for each in ports
    }

    # The operator does mean the new database.
    api.call("DELETE", f"{ROOT}/revisions")
    strange.sync.push({"security_group": list(strange.items["security_group"])})
    strange.sync.resync(everything=False)
    assert ids(api, "port") == set()
    with pytest.raises(Refused, match="another database"):
        sync.push({"port": [ports[0]["id"]]})


def test_what_cannot_be_honoured_is_refused_or_closed_and_only_neutron_writes(rig, neutron):
    subnet, api, sync = neutron.network(), rig.api, neutron.sync
    port, other = neutron.port(subnet, 5), neutron.port(subnet, 6)
    sync.resync(everything=False)
    head, direct = rig.store.head(), {"binding:vnic_type": "direct"}
    with pytest.raises(Refused, match="vnic_type"):
        sync.check("port", port | direct)
    with pytest.raises(Refused, match="interface"):  # Neutron would let it name any project's router
        sync.check("port", port | {"device_owner": "network:router_interface_"})
    sync.check("port", port | {"fixed_ips": other["fixed_ips"]})  # the other's deletion may be on its way
    for write in (
        lambda: api.create("network"),
        lambda: api.update("port", port, name="mine"),
        lambda: api.remove("port", port),
        lambda: api.call(
            "POST", "/v2/lbaas/loadbalancers", {"loadbalancer": {"vip_subnet_id": subnet["id"]}}
        ),
    ):
        with refused("409.*Use Neutron's API"):
            write()
    assert api.list("security_group") == []
    assert rig.store.head() == head

    neutron.change(port, **direct)
    neutron.change(other, name="renamed")
    assert not sync.push({"port": [port["id"], other["id"]]})
    assert [(each["name"], each["admin_state_up"]) for each in api.list("port", "sort_key=name")] == [
        *(("", False), ("renamed", True))
    ]
    neutron.change(port, **{"binding:vnic_type": "normal"})
    sync.resync(everything=False)
    assert api.show("port", port)["admin_state_up"]

    # A label that Baryon cannot hold is no trouble. What spoils a whole push holds up nothing else.
    neutron.change(port, tags=["a,b"], name="a\0b")
    assert sync.push({"port": [port["id"]]})
    neutron.change(port, device_owner=5)
    neutron.change(other, name="renamed again")
    with pytest.raises(Refused, match=f"port {port['id']}"):
        sync.resync(everything=False)
    assert "renamed again" in api.names("port")

    # Baryon has no use for such a port, so it must not keep its address and groups as they were.
    neutron.change(port, device_owner="network:router_ha_interface")
    sync.resync(everything=False)
    assert ids(api, "port") == {other["id"]}


def test_a_port_that_names_another_projects_router_does_not_join_it(rig, neutron):
    outside, inside, own, router = *(neutron.network() for _ in range(3)), neutron.add("router")
    neutron.items["network"][outside["network_id"]]["router:external"] = True
    inside["cidr"] = "10.0.1.0/24"

    def on_inside(number, **fields):
        fixed_ips = [{"subnet_id": inside["id"], "ip_address": f"10.0.1.{number}"}]
        return neutron.port(inside, number, fixed_ips=fixed_ips, **fields)

    interface = on_inside(1, device_owner="network:router_interface", device_id=router["id"])
    pointed = {"port_id": on_inside(2)["id"], "fixed_ip_address": "10.0.1.2", "router_id": router["id"]}
    floating = neutron.add(
        "floatingip", floating_network_id=outside["network_id"], floating_ip_address="10.0.0.7", **pointed
    )
    real = {}
    for number, owner, device in ((5, "router_gateway", router), (7, "floatingip", floating)):
        marks = {"device_owner": f"network:{owner}", "device_id": device["id"]}
        real[owner] = neutron.port(outside, number, **marks)["id"]
        neutron.port(own, number + 1, **marks, project_id="blue")
    router.update(
        gw_port_id=real["router_gateway"], external_gateway_info={"network_id": outside["network_id"]}
    )
    neutron.sync.resync(everything=False)
    assert len(rig.api.list("port")) == 6
    assert set(rig.planner.view.records[RouterPort]) == {interface["id"], *real.values()}

    # What is refused before Neutron commits.
    def route(number, *hops):
        return [{"destination": f"10.9.{number}.0/24", "nexthop": f"10.0.1.{hop}"} for hop in hops]

    check, named = neutron.sync.check, {"id": router["id"], "project_id": "red"}
    shared = [each for number in range(MAX_HOP_SETS + 1) for each in route(number, 9, 10 + number)]
    check("router", named | {"routes": shared[2:]})
    with pytest.raises(Refused, match="different sets"):
        check("router", named | {"routes": shared})
    server = on_inside(3, device_owner="network:dhcp")
    neutron.sync.push({"port": [server["id"]]})
    check("floatingip", floating := floating | {"floating_port_id": real["floatingip"]})
    with pytest.raises(Refused, match="DHCP"):
        check("floatingip", floating | {"port_id": server["id"], "fixed_ip_address": "10.0.1.3"})


def test_a_cloud_of_baryons_own_is_not_mixed_with_neutrons(rig, neutron):
    with rig.store.writing() as tx:
        tx.insert([Network(id=str(uuid.uuid4()), network_type="local", mtu=1500)])
    neutron.network()
    with pytest.raises(Refused, match="needs an empty database"):
        neutron.sync.resync(everything=False)
    assert len(rig.api.list("network")) == 1
