"""One lab for many tests, checked and put back after each."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from controller.lab.guest import Guest
from controller.lab.lab import Lab
from controller.lab.waiting import SLOWNESS
from tests.support.cloud import Cloud
from tests.support.plugins import from_plugins

# What refers to another kind comes before it.
DELETION_ORDER = (
    "router",
    "port",
    "network",
    "subnetpool",
    "address_scope",
    "security_group",
    "address_group",
)

_SETTINGS = {
    # Tests freeze and restart switches, and run under emulation. A failover must be one that they ask for.
    "gateway_timeout": min(1.2 * SLOWNESS**2, 60),
    # An audit would mend the flows that a test has changed by hand, or hide those that it has left.
    "audit_interval": 86400,
}

_COMPLAINT = re.compile(r"^\S+ \S+ (ERROR|CRITICAL) |^\s*Traceback \(most recent call last\)")


class SharedLab:
    def __init__(self, folder, datapath, controllers=1):
        self._controllers = controllers
        self._folder = folder
        self._datapath = datapath
        self._lab = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.discard()

    @contextmanager
    def lend(self):
        if self._lab is None:
            self._lab = Lab.up(
                self._folder, datapath=self._datapath, settings=_SETTINGS, controllers=self._controllers
            )
            self._idle_tables = Cloud(self._lab).tables()
            self._log_checked = dict.fromkeys(self._lab.controllers, 0)
        cloud = Cloud(self._lab)
        yield cloud
        try:
            cloud.restore()
            self._delete_resources()
            self._restore_nodes()
            cloud.converge()
            cloud.await_gateways()  # or the next test's routers would avoid a node that this one broke
            assert cloud.tables() == self._idle_tables, "the switches are not as they were before the test"
        except BaseException:
            print(self._unread_log())
            self.discard()  # so that one failure does not become many
            raise
        log = self._unread_log()
        print(log)  # pytest shows it if the test failed
        complaints = [line for line in log.splitlines() if _COMPLAINT.search(line)]
        assert not complaints, "the controller logged errors"

    def _delete_resources(self):
        with ThreadPoolExecutor() as unpluggers:
            list(unpluggers.map(Guest.unplug, self._lab.guests.values()))
        for clean in from_plugins("clean"):
            clean(self._lab.api)
        for balancer in self._lab.api.list("loadbalancer", fields="id"):
            self._lab.api.call("DELETE", f"/v2/lbaas/loadbalancers/{balancer['id']}", cascade=True)
        self._take_routers_apart()
        for kind in DELETION_ORDER:
            for resource in self._lab.api.list(kind, fields=["id", "device_owner"]):
                if resource.get("device_owner") != "network:dhcp":  # those go with their network
                    self._lab.api.delete(kind, resource["id"])

    def _take_routers_apart(self):
        api = self._lab.api
        for floating_ip in api.list("floatingip"):
            for each in floating_ip["port_forwardings"]:
                api.call("DELETE", f"/v2.0/floatingips/{floating_ip['id']}/port_forwardings/{each['id']}")
            api.delete("floatingip", floating_ip["id"])
        for router in api.list("router"):
            if router["routes"]:
                api.update("router", router["id"], routes=[])
            for port in api.list("port", device_id=router["id"], device_owner="network:router_interface"):
                api.act("router", router["id"], "remove_router_interface", port_id=port["id"])

    def _restore_nodes(self):
        api = self._lab.api
        for agent in api.list("agent", agent_type="DHCP agent", admin_state_up=False):
            api.update("agent", agent["id"], admin_state_up=True)
        registered = {node["name"]: node for node in api.list("node")}
        for name in registered.keys() - self._lab.nodes.keys():
            api.delete("node", registered[name]["id"])
        for name, node in self._lab.nodes.items():
            wanted = node.registration() | {"admin_state_up": True, "drained": False}
            if name not in registered:
                api.create("node", **wanted)
            elif changed := {key: value for key, value in wanted.items() if registered[name][key] != value}:
                api.update("node", registered[name]["id"], force=True, **changed)

    def _unread_log(self):
        unread = b""
        for name, controller in self._lab.controllers.items():
            log = controller.server.log.read_bytes()
            unread += log[self._log_checked[name] :]
            self._log_checked[name] = len(log)
        return unread.decode(errors="replace")

    def discard(self):
        lab, self._lab = self._lab, None
        if lab:
            lab.down()
