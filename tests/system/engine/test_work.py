"""A change costs what it touches."""

from itertools import chain

from controller.model.derived import Cloud
from controller.model.node import Node
from controller.model.placement import Attachment, Lease
from controller.model.reports import Interface
from controller.pipeline.audience import EVERY_NODE, Claim, Pool, lease_id
from controller.pipeline.program import app
from controller.planner.planner import Planner
from controller.southbound.openflow.connection import Connection
from controller.southbound.openflow.messages import serialize
from tests.support.recompute import check_everything
from tests.support.sample import furnish

PORTS_A_NETWORK = 25


def add_tenants(rig, numbers):
    """Their interfaces are only reported, since a switch takes long to make a thousand."""
    nodes, reports = list(rig.nodes.values()), {}
    for number in numbers:
        network = rig.network("10.0.0.0/24", project_id=f"tenant{number}")
        body = {"network_id": network["id"], "project_id": network["project_id"]}
        for index, port in enumerate(rig.api.create_all("port", [body] * PORTS_A_NETWORK)):
            node_id, ofport = nodes[index % len(nodes)]["id"], 1000 + number * PORTS_A_NETWORK + index
            name = f"{node_id}/far{ofport}"
            reports[Interface, name] = Interface(
                id=name, node_id=node_id, name=f"far{ofport}", port_id=port["id"], ofport=ofport
            )
    rig.between_passes(lambda: rig.engine.plan_loop.tell(reports))
    rig.converge()
    assert rig.status(port) == "ACTIVE"


def test_one_more_port_costs_the_same_in_a_cloud_twenty_times_the_size(start_rig, sent, monkeypatch):
    rig = start_rig()
    network = rig.network("10.0.0.0/24")
    for node in rig.nodes:
        rig.guest(network, node)
    reads, get = [], rig.planner.view.get
    in_unit = lambda: rig.planner.view._reads is not None  # noqa: E731
    monkeypatch.setattr(rig.planner.view, "get", lambda *key: (in_unit() and reads.append(key)) or get(*key))

    def cost_of_one_more_port():
        sent.clear()
        reads.clear()
        before = rig.planner.calls.total()
        port = rig.port(network, "hv1")
        rig.converge()
        interface = rig.plug(port, "hv1")
        rig.converge()
        assert rig.status(port) == "ACTIVE"
        rig.unplug(interface)
        rig.converge()
        rig.api.remove("port", port)
        rig.converge()
        return {"units": rig.planner.calls.total() - before, "reads": len(reads), "flows": len(sent)}

    add_tenants(rig, range(2))
    small = cost_of_one_more_port()
    add_tenants(rig, range(2, 40))

    assert cost_of_one_more_port() == small
    assert all(small.values())


def test_what_changes_no_flow_sends_none(start_rig, sent):
    rig = start_rig()
    furnish(rig)
    check_everything(rig)
    assert sent
    sent.clear()

    units = rig.planner.calls.total()
    for port in rig.api.list("port"):
        rig.api.update("port", port, description="of no interest to a switch")
    rig.converge()
    assert rig.planner.calls.total() == units

    rig.stop_engine()
    revision = rig.store.snapshot().revision
    rig.start_engine()
    check_everything(rig)
    assert not sent
    assert not rig.store.changes_since(revision).records


def test_a_restart_plans_each_port_once(start_rig, monkeypatch):
    monkeypatch.setattr("controller.engine.engine._HEARING_SECONDS", 600)
    rig = start_rig(nodes=2)
    network = rig.network("10.0.0.0/24")
    rig.guest(network, "hv1"), rig.guest(network, "hv2")
    rig.converge()

    rig.stop_engine()
    rig.start_engine()
    rig.converge()
    assert rig.planner.calls["binding.open_port"] == len(rig.planner.view.records[Attachment]) == 2


def test_a_lease_that_a_pass_gives_up_and_takes_back_is_no_news():
    """News of a lease flushes its conntrack zone."""

    @app(Cloud)
    def claim(view, cloud):
        lease = view.get(Lease, lease_id("hv", Pool.ZONE, "owner"))
        if not (view.get(Interface, "plugged") and lease.active and not flips):
            yield EVERY_NODE.gets(Claim(Pool.ZONE, "owner"))
        else:
            flips.append(lease)

    flips, planner = [], Planner([claim])
    node = Node(id="hv", name="hv", ovsdb="unix:/nowhere", tunnel_ip="192.0.2.1")
    list(chain(planner.load({(Node, "hv"): node}), planner.settle()))
    assert planner.unsaved
    planner.unsaved = {}

    plugged = Interface(id="plugged", node_id="hv", name="tap", port_id="port", ofport=1)
    list(chain(planner.tell({(Interface, "plugged"): plugged}), planner.settle()))
    assert flips and not planner.unsaved


def test_one_more_rule_is_one_write_to_each_node_that_enforces_it(start_rig, monkeypatch):
    rig = start_rig(nodes=3)
    network = rig.network("10.0.0.0/24")
    port, _ = (rig.guest(network, node) for node in ("hv1", "hv2"))
    rule = {"security_group_id": port["security_groups"][0], "direction": "ingress", "protocol": "tcp"}
    rig.api.create("security_group_rule", **rule, port_range_min=22, port_range_max=22)
    rig.converge()
    writes, send = [], Connection.send

    def counted(connection, message, after=b""):
        writes.append(len(after + serialize(message, 0)))
        return send(connection, message, after)

    monkeypatch.setattr(Connection, "send", counted)
    rig.api.create("security_group_rule", **rule, port_range_min=80, port_range_max=80)
    rig.converge()

    assert len(writes) == 2
    assert max(writes) < 250
