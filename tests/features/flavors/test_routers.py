"""Where each flavor routes, with real packets."""

from controller.lab.sessions import await_sessions
from controller.lab.waiting import wait_until
from tests.features.flavors.support import stock
from tests.support.asking import trace
from tests.support.routing import UPSTREAM, translator


def test_a_centralised_routers_floating_ips_stay_on_its_gateway_node_and_move_with_it(cloud):
    public, outside = cloud.public(), cloud.outside
    red, blue = cloud.network("10.0.0.0/24"), cloud.network("10.0.1.0/24")
    central = cloud.router(red, gateway=public, flavor_id=stock(cloud.api, "centralised"))
    cloud.router(blue, gateway=public, flavor_id=stock(cloud.api, "distributed"))
    only_80 = cloud.security_group(
        {"direction": "egress"},
        {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80},
    )
    web, spread = cloud.guest(red, on="hv3", security_groups=[only_80.id]), cloud.guest(blue, on="hv3")
    to_web, to_spread = cloud.floating_ip(public, web), cloud.floating_ip(public, spread)
    gateway = translator(cloud, central)
    assert (translator(cloud, to_web), translator(cloud, to_spread)) == (gateway, "hv3")
    assert str(trace(cloud, web.port.id, UPSTREAM)).count("has the flavor centralised") == 1

    def works():
        wait_until(lambda: outside.tcp(web, address=to_web.ip), "the way in")
        wait_until(lambda: web.udp(outside) == to_web.ip, "the way out")
        assert not outside.tcp(web, port=81, address=to_web.ip)

    cloud.api.update("node", "hv3", bridge_mappings=[], force=True)
    cloud.converge()
    works()

    await_sessions(cloud.lab.nodes.values(), peers=2)
    cloud.cut(gateway, "public")
    wait_until(lambda: _gateway(cloud, central) != gateway, "a move")
    works()


def _gateway(cloud, router):
    return cloud.api.call("GET", f"/v2.0/routers/{router.id}/l3-agents")["agents"][0]["host"]
