"""One change is the same work in a cloud of 100 nodes and in one of 1,000. Work is counted, never timed."""

import asyncio
import sys
from collections import Counter
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from ipaddress import IPv4Address

import pytest

from controller.engine.nodes.reconciler import Reconciler
from controller.engine.passes import PassCounter
from controller.model.node import Node
from controller.model.reports import Switch
from controller.pipeline.audience import Audience, node
from controller.pipeline.table import Bridge
from controller.planner.distribution import Distribution
from controller.planner.planner import Planner
from controller.southbound.openflow import messages
from controller.southbound.openflow.bridge import BridgeLink
from tests.support.features import PLUGINS
from tests.support.planned import PlannedRig, difference, switch_of
from tests.support.recompute import work


class CountingConnection:
    """That of an empty bridge which takes whatever it is sent."""

    def __init__(self, counts):
        self._counts = counts

    def send(self, message, after=b""):
        self._counts["bytes"] += len(after + messages.serialize(message, 1))

    def send_all(self, several):
        for message in several:
            self.send(message)

    async def write(self, data):
        self._counts["bytes"] += len(data)

    async def request(self, message, after=b""):
        self.send(message, after)
        return []

    async def barrier(self, after=b""):
        self._counts["bytes"] += len(after)

    def collecting_errors(self, xids):
        return nullcontext({})


@contextmanager
def counting_lines(counts):
    """A loop over all nodes shows here, whatever it does."""

    def count(frame, event, _):
        counts["lines"] += 1
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        yield
    finally:
        sys.settrace(before)


@pytest.fixture(scope="module")
def states(tmp_path_factory):
    """A tenant on three nodes, and what each change makes of it."""
    with PlannedRig(tmp_path_factory.mktemp("rig"), nodes=3) as rig:
        public = rig.network("203.0.113.0/24", type="flat", physnet="public", **{"router:external": True})
        network = rig.network("10.0.0.0/24")
        router = rig.api.create("router", external_gateway_info={"network_id": public["id"]})
        rig.api.attach(router, subnet_id=network["subnets"][0])
        (group,), _ = (rig.guest(network, node)["security_groups"] for node in ("hv1", "hv2"))
        found = {"start": rig.state()}
        port = rig.guest(network, "hv3")
        found["a port"] = rig.state()
        rig.api.create("security_group_rule", security_group_id=group, direction="ingress", protocol="udp")
        found["a rule"] = rig.state()
        rig.api.create("floatingip", floating_network_id=public["id"], port_id=port["id"])
        found["a floating IP"] = rig.state()
        rig.api.remove("port", port)
        return found | {"a port less": rig.state()}


async def costs(states, size):
    planner, counts, progress = Planner(PLUGINS.functions), Counter(), PassCounter()
    progress.passes = progress.started = 1
    (_, before), *changes = states.items()
    busy = [each for (model, _), each in before[0].items() if model is Node]
    idle = [
        replace(
            busy[0],
            id=f"n{n}",
            name=f"n{n}",
            key=10 + n,
            tunnel_ip=str(IPv4Address("10.9.0.0") + n),
            gateway=False,
        )
        for n in range(size - len(busy))
    ]
    stored = before[0] | {(Node, each.id): each for each in idle}
    reports = before[1] | {(Switch, each.id): switch_of(each) for each in idle}
    work(planner.load(stored), planner.tell(reports), planner.settle())
    nodes = {}
    for each in busy:
        links = {
            role: BridgeLink(CountingConnection(counts), "", "")
            for role in (Bridge.INTEGRATION, Bridge.TUNNEL)
        }
        wants, full_loads = planner.wants[each.id], asyncio.Semaphore()
        nodes[each.id] = links, Reconciler(wants, progress, full_loads, lambda _: (), links.copy)
        await nodes[each.id][1].reconcile(links, audit=False)

    found = {}
    for name, after in changes:
        stored, reports = map(difference, before, after)
        before, units = after, planner.calls.total()
        counts.clear()
        planner.distribution.touched.clear()
        with counting_lines(counts):
            work(planner.load(stored), planner.tell(reports), planner.settle())
            planner.publish()
            for links, reconciler in map(nodes.__getitem__, planner.distribution.touched):
                await reconciler.reconcile(links, audit=False)
        found[name] = {
            **counts,
            "units": planner.calls.total() - units,
            "nodes": len(planner.distribution.touched),
        }
    return found


def test_units_run_nodes_visited_and_bytes_sent_do_not_grow_with_the_cloud(states):
    small, large = (asyncio.run(costs(states, size)) for size in (100, 1000))
    for change in small:
        # Caches are warmer the second time, and sets have another order.
        assert large[change].pop("lines") < small[change].pop("lines") + 900, change
        assert large[change] == small[change] and all(small[change].values()), change


def test_joining_an_audience_does_not_walk_those_that_a_node_is_in(monkeypatch):
    distribution, walked = Distribution(), []
    distribution.add_node("n")

    def join(record_id, *links):
        work(distribution.replace(None, record_id, links), distribution.hand_out())

    for number in range(100):
        join(str(number), node("n"), Audience("router", str(number)))
    monkeypatch.setattr("controller.planner.distribution.reader", lambda _: walked.append)
    join("last", node("n"), last := Audience("router", "last"), last, Audience("router", "0"))

    assert walked == [last]
    assert distribution.members(last) == {"n"}
