"""Who watches whom, and what their reports amount to, in clouds of other sizes than the lab's."""

from collections import deque

import pytest

from controller.apps.routing.flows.failover import gateway_health, mesh
from controller.apps.routing.workers.upstream import MISSED_PROBES, UpstreamJudge
from controller.model.gateway import BfdReport, Mesh, choose_standbys
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import GatewayHealth
from controller.model.scheduling import Needs
from controller.pipeline.values import BFD_PORTS
from controller.planner.planner import Planner


class Judge:
    """Nodes a, b, c and so on. The first are gateways."""

    def __init__(self, gateways, others):
        self.planner = Planner([mesh, gateway_health])
        names = [chr(ord("a") + number) for number in range(gateways + others)]
        records = {
            (Node, name): Node(id=name, key=key, name=name, ovsdb="", tunnel_ip="", gateway=key < gateways)
            for key, name in enumerate(names)
        }
        deque(self.planner.load(records), maxlen=0)
        self.hears()

    def hears(self, **reports):
        """Of each node, "UP/DOWN" with the names of its peers, or None if it does not answer."""
        news = {
            (BfdReport, name): said and _sightings(name, *said.split("/")) for name, said in reports.items()
        }
        for work in (self.planner.tell(news), self.planner.settle()):
            deque(work, maxlen=0)
        healths = self.planner.view.records[GatewayHealth].values()
        return {health.id: "down" if health.down else "survivor" for health in healths}


def _sightings(name, up, down):
    return BfdReport(id=name, up=frozenset(up), down=frozenset(down))


@pytest.mark.parametrize(("gateways", "most", "watching"), [(2, 4, 5), (8, 10, 11), (9, 8, 9), (200, 8, 200)])
def test_sessions_are_few_and_have_two_ends(gateways, most, watching):
    peers = Judge(gateways, 200 - gateways).planner.view.need(Mesh, "cloud").peers
    assert len(peers) == watching
    assert max(map(len, peers.values())) == most <= len(BFD_PORTS)
    assert all(node in peers[peer] and node != peer for node in peers for peer in peers[node])


def test_a_lone_gateway_is_not_watched():
    assert not Judge(1, 2).planner.view.records[Mesh]


def test_one_peer_that_sees_a_gateway_outweighs_one_that_does_not():
    judge = Judge(2, 1)
    assert judge.hears(b="c/a", c="ab/") == {}
    assert judge.hears(c="b/a") == {"a": "down"}
    assert judge.hears(b=None, c=None) == {"a": "down"}
    assert judge.hears(b="ac/") == {}


def test_of_two_nodes_that_lose_each_other_only_a_silent_one_is_down():
    judge = Judge(2, 0)
    assert judge.hears(a="/b", b="a/") == {}
    assert judge.hears(b="/a") == {"a": "survivor", "b": "survivor"}
    assert judge.hears(a="b/", b="a/") == {}
    assert judge.hears(a=None, b="/a") == {"a": "down", "b": "survivor"}


def test_a_gateway_that_is_cut_off_cannot_accuse_one_that_has_lost_its_controller():
    judge = Judge(2, 1)
    assert judge.hears(a="/bc", b="c/a", c="b/a") == {"a": "down"}
    assert judge.hears(b=None, c=None) == {"a": "down"}


def test_a_survivor_is_not_replaced_until_its_pass_can_be_withdrawn():
    judge = Judge(2, 1)
    assert judge.hears(a="/bc") == {"a": "survivor", "b": "down"}
    assert judge.hears(a=None, b="c/a", c="b/a") == {"a": "survivor"}
    assert judge.hears(a="/bc") == {"a": "down"}


def test_standbys_are_two_of_the_bfd_peers_and_spread_a_nodes_routers():
    view = Judge(20, 0).planner.view
    nodes, needs = list(view.records[Node].values()), Needs(Network(id="n", network_type="vxlan", mtu=1450))
    chosen = [choose_standbys(str(n), needs, nodes[0], nodes, lambda node: node.id == "b") for n in range(99)]
    assert {len(each) for each in chosen} == {2}
    assert {name for each in chosen for name in each} == set(view.need(Mesh, "cloud").peers["a"]) - {"b"}


def test_a_node_is_blamed_only_for_the_probes_that_another_had_answered():
    judge = UpstreamJudge()

    def after(rounds, **answered):
        return [judge.take(answered) for _ in range(rounds)][-1]

    assert after(99, a=False, b=False) == (set(), False)  # it may be a router that answers no probe
    assert after(MISSED_PROBES - 1, a=False, b=True) == (set(), False)
    assert after(MISSED_PROBES, a=False, b=False) == (set(), True)
    assert after(1, a=False, b=True) == (set(), False)
    assert after(MISSED_PROBES, a=False, b=True) == ({"a"}, False)
    assert after(1, a=True) == (set(), False)
