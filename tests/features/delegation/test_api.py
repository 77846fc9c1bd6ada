"""Subnets with a delegated prefix, and what a lease does to them, with no server."""

import pytest

from controller.apps.delegation import leases
from controller.apps.delegation.offers import Unusable
from controller.model.errors import BadRequest
from tests.features.delegation.support import DELEGATED, lease_of
from tests.support.client import addresses, refused
from tests.support.planned import PlannedRig


@pytest.fixture
def rig(tmp_path):
    with PlannedRig(tmp_path) as rig:
        yield rig


def test_what_cannot_be_delegated_is_refused(login, configure):
    configure(auth="token", default_quota=None, default_quotas={"prefix_delegation": 2})
    admin, red, blue = login("ops", "admin"), login("red"), login("blue")
    one, two, three = ({"network_id": each["id"]} for each in red.create_all("network", [{}] * 3))
    for wrong, why in (
        ({"ip_version": 4}, "needs IPv6"),
        ({"ipv6_ra_mode": "dhcpv6-stateful", "ipv6_address_mode": None}, "slaac or dhcpv6-stateless"),
        ({"cidr": "2001:db8::/64"}, "leave out the cidr"),
        ({"prefixlen": 56}, "is a /64"),
        ({"gateway_ip": "::5"}, "without gateway_ip"),
    ):
        with refused(f"400 .*{why}"):
            red.create("subnet", **one, **DELEGATED | wrong)
    with refused("400 .*external"):
        admin.create("subnet", network_id=admin.public()["network_id"], **DELEGATED)

    subnet = red.create("subnet", **one, **DELEGATED | {"subnetpool_id": " Prefix_Delegation"})
    assert (subnet["cidr"], subnet["subnetpool_id"]) == ("::/64", "prefix_delegation")
    with refused("409 .*already has a delegated prefix"):
        red.create("subnet", **one, **DELEGATED)
    with refused("409 .*cannot be external"):
        admin.update("network", {"id": one["network_id"]}, **{"router:external": True})
    red.create("subnet", **two, **DELEGATED)
    with refused("409 OverQuota.*prefix_delegation"):
        red.create("subnet", **three, **DELEGATED)
    red.subnet("2001:db8:5::/64", {"id": three["network_id"]})
    assert len(red.list("subnet", "subnetpool_id=prefix_delegation")) == 2
    assert (len(red.list("prefix_delegation")), blue.list("prefix_delegation")) == (2, [])

    port = red.create("port", **one, fixed_ips=[{"subnet_id": subnet["id"]}])
    assert (port["fixed_ips"], port["ip_allocation"]) == ([], "deferred")
    red.remove("subnet", subnet)
    red.create("subnet", **three, **DELEGATED)


def test_a_lease_renumbers_its_subnet_unless_it_overlaps(rig):
    api = rig.api
    scope = api.create("address_scope", ip_version=6)
    pool = {"name": "p", "prefixes": ["2001:db8:f0::/44"], "address_scope_id": scope["id"]}
    external = rig.network(type="flat", physnet="public", **{"router:external": True})
    outside = {"network_id": external["id"]}
    api.subnet("2001:db8:ff::/64", external, subnetpool_id=api.create("subnetpool", **pool)["id"])
    first, second = (api.create("subnet", network_id=api.create("network")["id"], **DELEGATED) for _ in "12")
    router = api.router(first, second, api.subnet("2001:db8:7::/64"), gateway=outside)
    api.subnet("2001:db8:1::/64")  # on no router of theirs
    web = api.create("port", network_id=first["network_id"], mac_address="fa:16:3e:00:00:01", name="web")
    rig.plug(api.update("port", web, **{"binding:host_id": "hv1"}), "hv1")

    def bind(subnet, prefix):
        with rig.store.writing() as tx:
            leases.bind(lease_of(tx, subnet["id"], router["id"], prefix), tx)

    with pytest.raises(BadRequest, match="waits for its prefix"):
        rig.trace("web", "2001:db8:ff::1")
    bind(first, "2001:db8:2::/48")
    for prefix, what in {
        "2001:db8:2:5::/64": "delegated to another subnet",
        "2001:db8:ff::/56": "a subnet of the external network",
        "2001:db8:f1::/64": "a subnet pool",
        "2001:db8:7::/64": "another subnet of the router",
    }.items():
        with pytest.raises(Unusable, match=what):
            bind(second, prefix)
    api.update("subnet", first, allocation_pools=[{"start": "2001:db8:2::10", "end": "2001:db8:2::20"}])
    bind(first, "2001:db8:1::/64")

    shown = api.show("subnet", first)
    assert (shown["cidr"], shown["gateway_ip"]) == ("2001:db8:1::/64", "2001:db8:1::1")
    assert shown["allocation_pools"] == [{"start": "2001:db8:1::10", "end": "2001:db8:1::20"}]
    held = sorted(
        ip for port in api.list("port", f"network_id={first['network_id']}") for ip in addresses(port)
    )
    assert held == ["2001:db8:1:0:f816:3eff:fe00:1", "2001:db8:1::1"]
    assert api.show("subnet", second)["cidr"] == "::/64"
    # It is in the external network's address scope.
    assert rig.trace("web", "2001:db8:ff::1").delivered

    with refused("400 .*may change"):
        api.update("router", router, routes=[{"destination": "fd00::/64", "nexthop": "2001:db8:1::9"}])
    with refused("400 .*may change"):
        api.create("loadbalancer", vip_subnet_id=first["id"])
