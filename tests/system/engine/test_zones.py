"""Which conntrack zones a gateway's move flushes."""

from baryon_plugins.firewall.model import FirewallRouter
from controller.model.derived import Zone
from controller.southbound.openflow.bridge import BridgeLink
from tests.features.firewall.support import allow, firewall


def test_the_node_that_takes_a_router_flushes_no_zone_and_the_one_that_left_it_flushes_its_own(
    start_rig, monkeypatch
):
    rig, flushed, flush = start_rig(), set(), BridgeLink.flush_zones
    api, inside = rig.api, rig.network("10.0.0.0/24")
    public = rig.network("203.0.113.0/24", type="flat", physnet="public", **{"router:external": True})
    router = api.create("router", external_gateway_info={"network_id": public["id"]})
    interface = api.attach(router, subnet_id=inside["subnets"][0])
    floating = api.create("floatingip", floating_network_id=public["id"], port_id=rig.guest(inside)["id"])
    firewall(rig, [interface["port_id"]], [allow()])

    def note(link, zones):
        zones = list(zones)
        flushed.update((link.node_id, zone) for zone in zones)
        flush(link, zones)

    def zones_on(node):
        zones = rig.between_passes(lambda: list(rig.planner.view.records[Zone].values()))
        ours = (each for each in zones if each.owner.startswith((router["id"], floating["id"])))
        return {(each.node_id, each.number) for each in ours if each.node_id == node["id"]}

    monkeypatch.setattr(BridgeLink, "flush_zones", note)
    for _ in ("there", "back"):
        holder = rig.between_passes(lambda: rig.planner.view.need(FirewallRouter, router["id"])).node_id
        active, standby = sorted(rig.nodes.values(), key=lambda node: node["id"] != holder)
        used, reserved = zones_on(active), zones_on(standby)
        flushed.clear()
        api.update("node", active, drained=True)
        rig.converge()
        api.update("node", active, drained=False)
        rig.converge()

        assert len(used) == len(reserved) == 2
        assert zones_on(standby) == reserved
        assert used <= flushed
        assert {node_id for node_id, _ in flushed} == {active["id"]}
