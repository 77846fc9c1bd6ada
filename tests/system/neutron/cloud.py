"""The tests' usual cloud, with Neutron's API in place of Baryon's."""

import uuid

from controller.lab.waiting import wait_until
from tests.features.qos.support import POLICIES_PATH
from tests.support.cloud import Cloud, Resource
from tests.support.endpoint import GuestEndpoint

# By kind, what the two sides must agree on. In the order in which they can be deleted.
_COMPARED = {
    "floatingip": ("floating_ip_address", "port_id", "fixed_ip_address", "router_id", "status"),
    "trunk": ("port_id", "status"),
    "router": ("name", "routes"),
    "port": ("name", "mac_address", "fixed_ips", "security_groups", "admin_state_up"),
    "subnet": ("cidr", "enable_dhcp"),
    "network": ("name", "mtu", "provider:segmentation_id", "router:external"),
    "security_group_rule": ("security_group_id", "direction", "port_range_min"),
    "security_group": ("name",),
    "address_group": ("addresses",),
}


class NeutronCloud(Cloud):
    def __init__(self, neutron, project_id):
        super().__init__(neutron.lab)
        self.neutron, self.project_id = neutron, project_id
        self.api, self.baryon_api = neutron.api, neutron.lab.api

    def create(self, kind, **fields):
        return super().create(kind, **fields | {"project_id": self.project_id})

    def converge(self):
        self.baryon_api.converge()
        self._forget_cached_flows()

    def public(self):
        return Resource("network", self.api.list("network", name="public")[0])

    def plug(self, port, on, dhcp=False):
        host = self.lab.plug(port.id, on, f"guest-{uuid.uuid4().hex[:6]}", dhcp)
        self.cleanup.callback(host.unplug)
        self.converge()
        return GuestEndpoint(host, port, self.cleanup)

    def becomes(self, resource, status):
        wait_until(lambda: self.status(resource) == status, f"the {resource.kind} to be {status}", timeout=20)

    def differences(self):
        def state(api):
            return {
                (kind, each["id"], name, str(_unordered(each[name])))
                for kind, names in _COMPARED.items()
                for each in api.list(kind)
                for name in names
            }

        return state(self.api) ^ state(self.baryon_api)

    def wait_until_alike(self):
        try:
            wait_until(lambda: not self.differences(), "Baryon to be as Neutron", timeout=20)
        finally:
            assert self.differences() == set()

    def remove_all(self):
        api, own = self.api, {"project_id": self.project_id}
        for kind in ("floatingip", "trunk", "router", "port", "network", "security_group", "address_group"):
            for each in api.list(kind, **own):
                if each.get("port_forwardings"):
                    path = f"/v2.0/floatingips/{each['id']}/port_forwardings"
                    for forwarding in api.call("GET", path)["port_forwardings"]:
                        api.call("DELETE", f"{path}/{forwarding['id']}")
                if kind == "router":
                    api.update(kind, each["id"], routes=[])
                    for port in api.list(
                        "port", device_id=each["id"], device_owner="network:router_interface"
                    ):
                        api.act(kind, each["id"], "remove_router_interface", port_id=port["id"])
                if not each.get("device_owner", "").startswith("network:"):
                    api.delete(kind, each["id"])
        for each in api.call("GET", POLICIES_PATH, **own)["policies"]:
            api.call("DELETE", f"{POLICIES_PATH}/{each['id']}")


def _unordered(value):
    if isinstance(value, list):
        return sorted(str(sorted(each.items())) if isinstance(each, dict) else each for each in value)
    return value
