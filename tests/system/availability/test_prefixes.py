"""A delegated prefix outlives its gateway node and its leader."""

from functools import partial

from controller.lab.sessions import await_sessions
from controller.lab.waiting import wait_until
from controller.lab.wires import socket_name
from tests.features.delegation.kea import Kea, Site
from tests.support.asking import mistakes
from tests.support.routing import UPSTREAM6

PREFIX = "2001:db8:a00::/64"


def test_a_prefix_is_kept_when_its_gateway_loses_the_upstream_router_and_when_its_leader_dies(pair):
    cloud = pair.cloud
    kea, site = Kea(cloud), Site(cloud)
    kea.serve(PREFIX)
    site.join()
    address = site.gets(PREFIX)
    site.route_from_outside(PREFIX)
    await_sessions(cloud.lab.nodes.values(), peers=2)

    def active():
        return cloud.api.call("GET", f"/v2.0/routers/{site.router.id}/l3-agents")["agents"][0]["host"]

    def works():
        kea.hears_renewal()
        wait_until(lambda: site.web.udp(cloud.outside, address=UPSTREAM6) == address, "the way out")
        assert site.delegation["prefix"] == PREFIX

    works()
    solicited = kea.said("DHCP6_PD_LEASE_ADVERT")

    # Its link stays up, so only the probes, which here are neighbour solicitations, can tell.
    first, wires = active(), cloud.lab.wires.netns
    socket = socket_name(cloud.node(first), "public")
    plug_in = partial(wires.ip, f"link set dev {socket} master public")
    cloud.cleanup.callback(plug_in)
    wires.ip(f"link set dev {socket} nomaster")
    wait_until(lambda: active() != first, "the router to move")
    silence = f"{first} gets no answer from the upstream router {UPSTREAM6}"
    wait_until(lambda: silence in str(mistakes(cloud)), "the status to say why")
    works()
    plug_in()
    wait_until(lambda: silence not in str(mistakes(cloud)), "the probes to be answered again")

    successor = pair.standby
    with pair.leader_killed():
        pair.use(successor)
        works()
    assert kea.said("DHCP6_PD_LEASE_ADVERT") == solicited
