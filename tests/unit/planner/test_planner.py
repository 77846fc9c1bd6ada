"""Snapshots, forks, figures and the forced recompute."""

from dataclasses import replace

import pytest

from controller.model.derived import Centralised, Cloud
from controller.model.gateway import DownLinks
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.pipeline.program import Index, rule
from controller.planner.planner import Planner
from controller.services.caller import Caller
from tests.support.features import PLUGINS
from tests.support.planned import PlannedRig
from tests.support.recompute import contents, work


@pytest.fixture
def rig(tmp_path):
    with PlannedRig(tmp_path) as rig:
        yield rig


@pytest.fixture
def rule_for_db(rig):
    """web reaches db through a router, on tcp/5432 alone."""
    front, back = rig.network("10.0.0.0/24", name="front"), rig.network("10.0.1.0/24", name="back")
    router, group = rig.api.create("router", name="edge"), rig.api.create("security_group", name="db")
    for network in (front, back):
        rig.api.attach(router, subnet_id=network["subnets"][0])
    rig.guest(front, "hv1", name="web")
    rig.guest(back, "hv2", name="db", security_groups=[group["id"]])
    service = {"direction": "ingress", "protocol": "tcp", "port_range_min": 5432, "port_range_max": 5432}
    return rig.api.create("security_group_rule", security_group_id=group["id"], **service)


def test_a_snapshot_keeps_still_during_a_pass_even_for_an_index_that_is_new(rig):
    old_index, new_index = (Index(Port, lambda port: [port.name]) for _ in range(2))
    network = rig.network("10.0.0.0/24")
    renamed, deleted = rig.port(network, name="a"), rig.port(network, name="a")
    planner, before = rig.planner, sorted([renamed["id"], deleted["id"]])
    planner.publish()
    snapshot = planner.snapshot
    assert snapshot.find(old_index, "a") == before

    rig.api.update("port", renamed, name="b")
    rig.api.remove("port", deleted)
    added = rig.port(network, name="a")
    assert rig.planner.view.find(old_index, "a") == [added["id"]]
    assert snapshot.find(old_index, "a") == snapshot.find(new_index, "a") == before
    assert sorted(snapshot.records[Port]) == before and len(snapshot.records[Port]) == 2
    assert [port.name for port in snapshot.records[Port].values()] == ["a", "a"]

    planner.publish()
    assert snapshot.find(old_index, "a") == snapshot.find(new_index, "a") == [added["id"]]
    assert snapshot.get(Port, deleted["id"]) is None


def test_a_trace_of_a_fork_shows_what_a_change_would_cut_and_the_planner_is_untouched(rig, rule_for_db):
    planner = rig.planner
    before, calls = contents(planner), planner.calls.total()
    rig.api.remove("security_group_rule", rule_for_db)
    with planner.fork() as fork:
        rig.apply(fork)
        assert not rig.trace("web", "db", "tcp/5432", fork).delivered
        assert rig.trace("web", "db", "tcp/5432", planner).delivered
        assert fork.calls.total() < calls / 10
    assert (contents(planner), planner.calls.total()) == (before, calls)


def test_a_fork_does_not_see_what_its_planner_does_later(rig, rule_for_db):
    with rig.planner.fork() as fork:
        rig.api.remove("security_group_rule", rule_for_db)
        assert not rig.trace("web", "db", "tcp/5432").delivered
        assert rig.trace("web", "db", "tcp/5432", fork).delivered


def test_a_traces_steps_have_fields_and_a_tenants_only_its_own(rig, rule_for_db):
    steps = rig.trace("web", "db", "tcp/5432", verbose=True).request
    named = [(step.kind, [each.name for each in step.resources]) for step in steps]
    assert named[0] == ("send", ["web", "front"]) and named[-1] == ("output", ["db"])
    routing = steps[named.index(("table", ["edge", "back"]))]
    assert routing.node == "hv1" and routing.table and routing.destination.startswith("10.0.1.")
    assert {flow.bridge for step in steps for flow in step.flows} == {"br-int", "br-tun"}

    member = replace(Caller.admin(rule_for_db["project_id"]), roles=frozenset({"member", "reader"}))
    steps = rig.trace("web", "db", "tcp/5432", reader=[member]).request
    assert steps[-1].resources[0].name == "db"
    assert not any(step.node or step.table or step.source or step.destination for step in steps)


def test_a_planned_trace_crosses_a_provider_bridge_both_ways(rig):
    public = rig.network("203.0.113.0/24", type="flat", physnet="public", **{"router:external": True})
    inside = rig.network("10.0.0.0/24")
    router = rig.api.create("router", external_gateway_info={"network_id": public["id"]})
    rig.api.attach(router, subnet_id=inside["subnets"][0])
    rig.guest(inside, name="web")
    outcome = rig.trace("web", "198.51.100.7")
    assert outcome.delivered and "translate" in [step.kind for step in outcome.request]
    rig.api.update("router", router, external_gateway_info=None)
    assert not rig.trace("web", "198.51.100.7").delivered


def test_a_trace_to_a_floating_ip_blames_the_lost_uplink_and_asks_for_no_other_gateway(rig):
    public = rig.network("203.0.113.0/24", type="flat", physnet="public", **{"router:external": True})
    inside = rig.network("10.0.0.0/24")
    router = rig.api.create("router", external_gateway_info={"network_id": public["id"]})
    rig.api.attach(router, subnet_id=inside["subnets"][0])
    web = rig.guest(inside, name="web")
    floating = rig.api.create("floatingip", floating_network_id=public["id"], port_id=web["id"])
    cut = [DownLinks(id=node["id"], physical_networks=frozenset({"public"})) for node in rig.api.list("node")]
    rig.tell({(DownLinks, links.id): links for links in cut})

    outcome = rig.trace("203.0.113.1", floating["floating_ip_address"])
    assert "has no link to the physical network public" in outcome.verdict
    assert outcome.reason == "uplink" and not outcome.fix


def test_a_restart_leaves_a_centralised_router_with_no_gateway_where_it_is(rig):
    router = rig.api.create("router")
    interface = rig.api.attach(router, subnet_id=rig.network("10.0.0.0/24")["subnets"][0])["port_id"]
    rig.api.create("firewall_group", ports=[interface])
    first_choice = {"id": rig.planner.view.need(Attachment, interface).node_id}
    for drained in (True, False):
        rig.api.update("node", first_choice, drained=drained)
        assert rig.planner.view.need(Attachment, interface).node_id != first_choice["id"]

    restarted, (stored, reports) = Planner(PLUGINS.functions), rig.state()
    work(restarted.load(stored | rig.planner.unsaved), restarted.tell(reports), restarted.settle())
    assert not restarted.unsaved


def test_a_recompute_names_and_puts_right_what_an_impure_rule_left_behind():
    outside = ["old"]

    @rule(Centralised, Cloud)
    def impure(view, id_):
        return Centralised(id=id_, router_id=outside[0])

    def recompute():
        differing = []

        def steps():
            differing.extend((yield from planner.recompute()))

        work(steps())
        return differing

    planner = Planner([impure])
    work(planner.settle())
    assert recompute() == []
    outside[0] = "new"
    assert recompute() == [f"{impure.name} for cloud"]
    assert planner.view.get(Centralised, "cloud").router_id == "new"
    assert planner.calls[impure.name] == 3 and planner.seconds[impure.name] > 0
