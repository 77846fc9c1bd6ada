"""A plugin can have one node route all of a router's packets."""

import sys

import pytest

from controller.model.derived import Centralised
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.router import Router
from controller.pipeline import tables as t
from controller.pipeline.program import rule
from controller.pipeline.table import Bridge
from controller.plugin import Plugin
from tests.support.recompute import check_everything
from tests.support.rig import Rig


@rule(Centralised, Router)
def centralise_by_name(view, router_id):
    return Centralised(id=router_id, router_id=router_id) if view.need(Router, router_id).name else None


@pytest.fixture
def rig(open_vswitch, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), nodes=3, plugins=[Plugin(apps=[sys.modules[__name__]])]) as rig:
        yield rig


def places(rig):
    """The nodes that let frames into a router, and those where routers' ports live."""
    planner, names = check_everything(rig), {node["id"]: name for name, node in rig.nodes.items()}
    routing = {
        names[node_id]
        for node_id, wants in planner.wants.items()
        for key, flow in wants.tables[Bridge.INTEGRATION].flows().items()
        if key[0] == t.DELIVER.number and flow.origin.app.name.startswith("ports.")
    }
    held = planner.view.records[Attachment].values()
    return routing, {names[each.node_id] for each in held if planner.view.need(Port, each.id).device_owner}


def test_one_node_routes_with_or_without_a_gateway(rig):
    api, router = rig.api, rig.api.create("router")
    for cidr, node in (("10.0.0.0/24", "hv2"), ("10.0.1.0/24", "hv3")):
        network = rig.network(cidr)
        api.attach(router, subnet_id=network["subnets"][0])
        guest = rig.guest(network, node)
    assert places(rig) == ({"hv2", "hv3"}, set())

    api.update("router", router, name="central")
    routing, holding = places(rig)
    assert routing == holding and routing in ({"hv1"}, {"hv2"})

    public = rig.network("203.0.113.0/24", type="flat", physnet="public", **{"router:external": True})
    api.update("router", router, external_gateway_info={"network_id": public["id"]})
    api.create("floatingip", floating_network_id=public["id"], port_id=guest["id"])
    assert places(rig) == ({"hv1"}, {"hv1"})

    api.update("router", router, name="")
    assert places(rig) == ({"hv1", "hv2", "hv3"}, {"hv1", "hv3"})
