"""Who watches whom, and what their reports amount to, in clouds of other sizes than the lab's."""

from collections import deque

import pytest

from controller.apps.routing.flows.failover import gateway_health, mesh
from controller.model.gateway import BfdReport, Mesh
from controller.model.node import Node
from controller.model.placement import Attachment, GatewayHealth
from controller.model.port import GATEWAY_OWNER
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
        placed = Attachment(id="port", node_id="a", network_id="public", device_owner=GATEWAY_OWNER)
        deque(self.planner.load(records | {(Attachment, placed.id): placed}), maxlen=0)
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
