"""What the tests of every resource and app need to know of prefix delegation."""

import time

from controller.apps.delegation.leases import bind
from controller.model.delegation import PrefixDelegation, PrefixLease
from controller.model.port import GATEWAY_OWNER, Port

DELEGATED = {
    "ip_version": 6,
    "subnetpool_id": "prefix_delegation",
    "ipv6_ra_mode": "slaac",
    "ipv6_address_mode": "slaac",
}


def lease_of(tx, subnet_id, router_id, prefix):
    [delegation] = tx.find(PrefixDelegation, subnet_id=subnet_id)
    [gateway] = tx.find(Port, device_id=router_id, device_owner=GATEWAY_OWNER)
    times = dict.fromkeys(("renew_at", "rebind_at", "preferred_until", "valid_until"), time.time() + 86400)
    asker = {"port_id": gateway.id, "network_id": gateway.network_id, "mac_address": gateway.mac_address}
    return PrefixLease(id=delegation.id, subnet_id=subnet_id, prefix=prefix, server_id="00", **asker, **times)


def furnish(rig):
    api = rig.api
    public = api.list("network", "provider:physical_network=public")[0]
    subnet = api.create("subnet", network_id=api.create("network")["id"], **DELEGATED)
    router = api.router(subnet, gateway={"network_id": public["id"]})
    with rig.store.writing() as tx:
        bind(lease_of(tx, subnet["id"], router["id"], "2001:db8:dd::/64"), tx)
    rig.converge()


def populate(api):
    """One that waits for its prefix, and one that has it. Each has a router and an instance's port."""
    router = api.create("router")
    for held in ({}, {"cidr": "2001:db8:dd::/64"}):
        network = api.create("network")
        subnet = api.create("subnet", network_id=network["id"], **DELEGATED, **held)
        api.create("port", network_id=network["id"])
        api.call("PUT", f"/v2.0/routers/{router['id']}/add_router_interface", {"subnet_id": subnet["id"]})
