"""Nova's external events, from a real controller and switch to a stand-in for Nova."""

import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from tests.api.client import Client
from tests.support.identity import Identity
from tests.support.server import Server


class Nova(Identity):
    def __init__(self):
        super().__init__()
        self.events, self.failures, self.failing = [], 0, False

    def answer(self, verb, path, headers, body):
        if not path.endswith("/os-server-external-events") or not self._valid(headers["X-Auth-Token"]):
            return super().answer(verb, path, headers, body)
        if self.failing:
            self.failures += 1
            return 503, {"message": "down"}, None
        self.events += body["events"]
        return 200, {"events": [event | {"code": 200} for event in body["events"]]}, None

    def hears(self, name, port):
        event = {"name": name, "server_uuid": port["device_id"], "tag": port["id"], "status": "completed"}
        wait_until(lambda: event in self.events, f"Nova to hear {name}")
        heard, self.events = self.events, []
        return [each["name"] for each in heard]


def test_nova_hears_of_its_ports_whatever_fails_meanwhile(tmp_path):
    with ExitStack() as stack:
        nova = stack.enter_context(Nova())
        nova.catalog["compute"] = f"{nova.url}/compute"
        account = nova.environment(nova.account("service", "service"))
        server = stack.enter_context(Server(tmp_path, variables=account, auth="keystone")).answers("/readyz")
        headers = {"X-Auth-Token": nova.issue(nova.account("ops", "admin"))}
        api = stack.enter_context(Client(base_url=server.url, headers=headers, timeout=60, trust_env=False))
        switch = stack.enter_context(OpenVSwitch(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        api.node("hv1", ovsdb=switch.ovsdb)
        api.node("hv2", 2)
        wait_until(lambda: api.show("node", {"id": "hv1"})["alive"], "hv1 to connect")
        subnet, public = api.subnet("10.0.0.0/24"), api.public()
        api.router(subnet, gateway=public)
        other = api.port(subnet, **{"binding:host_id": "hv1"})
        port = api.port(
            subnet, device_owner="compute:nova", device_id=str(uuid.uuid4()), **{"binding:host_id": "hv1"}
        )

        def plug(port, name):
            label = f"external_ids:iface-id={port['id']}"
            switch.vsctl("add-port", "br-int", name, "--", "set", "Interface", name, "type=dummy", label)

        assert nova.hears("network-changed", port) == ["network-changed"]
        plug(other, "tap0")
        plug(port, "tap1")
        assert nova.hears("network-vif-plugged", port) == ["network-vif-plugged"]
        assert api.show("port", port)["status"] == "ACTIVE"

        floating = api.create("floatingip", floating_network_id=public["network_id"], port_id=port["id"])
        nova.hears("network-changed", port)
        api.remove("floatingip", floating)
        nova.hears("network-changed", port)
        api.update("port", port, **{"binding:profile": {"migrating_to": "hv2"}})
        nova.hears("network-vif-plugged", port)
        api.update("port", port, admin_state_up=False)
        nova.hears("network-vif-unplugged", port)
        api.update("port", port, admin_state_up=True)
        nova.hears("network-vif-plugged", port)

        nova.failing = True
        switch.delete_port("tap1")
        wait_until(lambda: nova.failures >= 2, "the event to be sent again")
        nova.failing = False
        assert nova.hears("network-vif-unplugged", port) == ["network-vif-unplugged"]

        nova.failing = True
        api.remove("port", port)
        server.close()
        nova.failing = False
        stack.enter_context(Server(tmp_path, variables=account, **server.flags))
        assert nova.hears("network-vif-deleted", port) == ["network-vif-deleted"]
