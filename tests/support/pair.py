"""A cloud with two controllers."""

import re
import time

from controller.lab.waiting import wait_until

_AGED_FLOW = re.compile(r"(cookie=0xba\w+), duration=([\d.]+)s")


def flows_written_since(ovs, bridges, moment):
    """The cookies of Baryon's flows that are younger than a `time.monotonic()`."""
    young = []
    for bridge in bridges:
        age = time.monotonic() - moment
        flows = _AGED_FLOW.findall(ovs.ofctl("dump-flows", bridge))
        assert flows
        young += [cookie for cookie, seconds in flows if float(seconds) < age]
    return young


class Pair:
    def __init__(self, cloud):
        self.cloud, self.lab = cloud, cloud.lab
        self._own_api = cloud.api
        self._apis = {name: self.lab.api_of(name) for name in self.lab.controllers}
        self.settle()

    def settle(self):
        """Wait for one leader, and a standby that has seen every switch hold what it wants."""
        self.leader = wait_until(self._find_leader, "a leader")
        (self.standby,) = self._apis.keys() - {self.leader}
        self.use(self.leader)
        self.cloud.converge()

        def is_warm():
            status = self.status(self.standby)
            in_step = all(node["connected"] and not node["lagging"] for node in status["nodes"])
            return status["role"] == "standby" and in_step

        wait_until(is_warm, "the standby to be warm")

    def use(self, controller):
        """Send the test's requests to this controller."""
        self.cloud.api = self.lab.api = self._apis[controller]
        return self.cloud.api

    def status(self, controller):
        return self._apis[controller].call("GET", "/baryon/v1/status")

    def flows_written_since(self, moment):
        return [
            (name, cookie)
            for name, node in self.lab.nodes.items()
            for cookie in flows_written_since(
                node.ovs, ("br-int", "br-tun", *node.bridge_mappings.values()), moment
            )
        ]

    def restore(self):
        self.cloud.restore()
        self.settle()
        self.cloud.api = self.lab.api = self._own_api
        for api in self._apis.values():
            api.http.close()

    def _find_leader(self):
        return next((name for name in self._apis if self.lab.role_of(name) == "leader"), None)
