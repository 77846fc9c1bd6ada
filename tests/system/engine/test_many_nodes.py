"""A change costs the same however many nodes it leaves alone. These switches are simulated."""

import resource
from contextlib import closing
from uuid import uuid4

from benchmarks.multiplying import multiply_node
from benchmarks.simulator.fleet import Fleet, Simulator
from benchmarks.simulator.twin import model_of
from controller.engine.nodes.managed_node import ManagedNode
from controller.engine.nodes.roster import Roster
from controller.lab.loopback import spare_port
from controller.lab.waiting import wait_until


def test_one_more_port_costs_the_same_at_100_and_at_1000_nodes(start_rig, monkeypatch):
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    # It goes by the clock, and a round that had begun would be counted.
    monkeypatch.setattr(Roster, "review", lambda _: None)
    rig = start_rig(nodes=1, audit_interval=3600)
    simulator = rig.enter_context(closing(Simulator(model_of(rig.switches["hv1"]), spare_port())))
    rig.callback(rig.stop_engine)

    def add_nodes(numbers):
        names = {str(uuid4()): f"sim{number}" for number in numbers}
        copies = {id_: simulator.call(Fleet.copy, original, name, id_) for id_, name in names.items()}
        multiply_node(rig.store, original["id"], copies)
        rig.converge()

    def all_show_their_connections():
        """A switch writes that to its database some seconds late."""
        replicas = (node.database._connection.replica for node in rig.engine.nodes.values())
        return all(row.is_connected for each in replicas for row in each.tables["Controller"].values())

    def add_port(host):
        port = rig.port(network, host)
        rig.converge()
        simulator.call(Fleet.plug, {host: [port]})
        wait_until(lambda: rig.status(port) == "ACTIVE", "the port")
        rig.converge()

    def cost_of_one_more_port(host, cidr):
        """For a new tenant on 10 nodes, it brings the network to one more."""
        nonlocal network
        wait_until(lambda: rig.between_passes(all_show_their_connections), "the nodes to rest")
        network = rig.network(cidr, project_id=host)
        for number in range(10):
            add_port(f"sim{number}")
        visited, look = set(), ManagedNode.__getattribute__
        units, before = rig.planner.calls.total(), simulator.call(Fleet.counts)
        with monkeypatch.context() as patch:
            patch.setattr(ManagedNode, "__getattribute__", lambda *it: visited.add(it[0]) or look(*it))
            add_port(host)
        after = simulator.call(Fleet.counts)
        sent = sum(after[name].received_bytes - before[name].received_bytes for name in after)
        names = {each.node.name for each in visited & set(rig.engine.nodes.values())}
        assert names == {host, *(f"sim{number}" for number in range(10))}
        return {"units": rig.planner.calls.total() - units, "bytes": sent}

    network, original = None, rig.api.create("node", **simulator.call(Fleet.add, "sim0"))
    rig.converge()
    add_nodes(range(1, 100))
    small = cost_of_one_more_port("sim10", "10.0.1.0/24")
    for first in range(100, 1000, 300):
        add_nodes(range(first, first + 300))

    assert cost_of_one_more_port("sim11", "10.0.2.0/24") == small
    assert small["units"] and small["bytes"]
