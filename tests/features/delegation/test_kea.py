"""A prefix's life, with real Kea upstream and a Linux instance."""

from controller.lab.waiting import wait_until
from tests.features.delegation.kea import OUTSIDE, Kea, Site, advertised
from tests.support.asking import mistakes, trace
from tests.support.routing import UPSTREAM6

FIRST, SECOND = "2001:db8:a00::/64", "2001:db8:b00::/64"


def test_a_prefix_is_taken_renewed_changed_and_released(cloud):
    kea, site, outside = Kea(cloud), Site(cloud), cloud.outside
    web, heard = site.web, site.web.capture()
    site.says("DOWN", "no router")
    assert (site.cidr, site.addresses) == ("::/64", [])

    kea.serve(OUTSIDE)
    site.join()
    site.says("ERROR", "overlaps a subnet of the external network")
    assert (site.cidr, site.addresses, site.preferred()) == ("::/64", [], [])
    wait_until(lambda: "overlaps a subnet" in str(mistakes(cloud)), "the status to say so")

    kea.serve("2001:db8:a00::/56", length=56)
    old = site.gets(FIRST)
    site.route_from_outside("2001:db8:a00::/39")
    assert site.delegation["prefix"] == "2001:db8:a00::/56"
    wait_until(lambda: web.tcp(outside, address=UPSTREAM6) == old, "the instance to reach the outside")
    assert outside.pings(old)
    assert 0 < advertised(heard.wait_for(lambda frame: FIRST in advertised(frame)))[FIRST][0] <= 3600
    assert "upstream has delegated 2001:db8:a00::/56" in str(trace(cloud, web.port.id, UPSTREAM6))
    kea.hears_renewal()

    kea.serve(SECOND)
    new = site.gets(SECOND)
    heard.wait_for(lambda frame: advertised(frame).get(FIRST) == (0, 0))
    wait_until(lambda: web.tcp(outside, port=81, address=UPSTREAM6) == new, "the new address to work")
    assert not outside.pings(old)

    # A new controller renews the same lease, and goes on withdrawing the old prefix.
    cloud.kill("controller1")
    heard = web.capture()
    cloud.start("controller1")
    heard.wait_for(lambda frame: advertised(frame).get(FIRST) == (0, 0) and SECOND in advertised(frame))
    kea.hears_renewal()
    assert (site.cidr, kea.said("DHCP6_PD_LEASE_ADVERT")) == (SECOND, 0)

    # The gateway's port is gone by the time that the server is told.
    cloud.update(site.router, external_gateway_info={})
    wait_until(lambda: kea.said("DHCP6_RELEASE_PD"), "the release")
    site.says("DOWN", "no external gateway")
    assert (site.cidr, site.addresses) == ("::/64", [])
    wait_until(lambda: not site.preferred(), "the instance to give the prefix up")


def test_a_lease_that_is_not_renewed_ends(cloud):
    kea, site = Kea(cloud), Site(cloud)
    kea.serve(FIRST, valid=5)
    site.join()
    wait_until(lambda: site.cidr == FIRST, "the prefix")
    kea.stop()
    site.says("BUILD")
    assert (site.cidr, site.addresses) == ("::/64", [])
