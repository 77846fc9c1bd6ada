"""Trunks for tests, and what the tests of every resource and app need to know of them."""

from tests.support.client import provider


def vlans(ports):
    """`sub_ports`, from ports by their tags."""
    return [
        {"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": vlan}
        for vlan, port in ports.items()
    ]


def act(api, trunk, action, subports):
    return api.call("PUT", f"/v2.0/trunks/{trunk['id']}/{action}_subports", {"sub_ports": subports})


def furnish(rig):
    network, api = rig.network("10.0.8.0/24"), rig.api
    parent = rig.guest(network, "hv1", **{"binding:profile": {"migrating_to": "hv2"}})
    kinds = {}, {"port_security_enabled": False}, {"admin_state_up": False}
    ports = {10 + n: api.create("port", network_id=network["id"], **each) for n, each in enumerate(kinds)}
    api.create("trunk", port_id=parent["id"], sub_ports=vlans(ports))
    rig.guest(api.create("network", vlan_transparent=True, **provider("vxlan")), "hv1")
    rig.converge()


def clean(api):
    for trunk in api.list("trunk", fields="id"):
        api.delete("trunk", trunk["id"])


def populate(api):
    network = api.create("network", vlan_transparent=False)
    api.subnet("10.77.0.0/24", network)
    parent, subport = (api.create("port", network_id=network["id"]) for _ in range(2))
    api.create("trunk", port_id=parent["id"], sub_ports=vlans({7: subport}))
