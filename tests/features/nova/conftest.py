"""A real controller and two switches, with stand-ins for Keystone and for the API that takes events."""

import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from tests.support.client import Client
from tests.support.identity import Identity
from tests.support.server import Server


class Nova(Identity):
    def __init__(self):
        super().__init__()
        self.events, self.failures, self.failing = [], 0, False
        # Without the role admin, an account is told that other projects' instances do not exist.
        self.knows_instances = True

    def answer(self, verb, path, headers, body):
        if not path.endswith("/os-server-external-events") or not self._valid(headers["X-Auth-Token"]):
            return super().answer(verb, path, headers, body)
        if self.failing:
            self.failures += 1
            return 503, {"message": "down"}, None
        if not self.knows_instances:
            return (
                207,
                {"events": [event | {"status": "failed", "code": 404} for event in body["events"]]},
                None,
            )
        self.events += body["events"]
        return 200, {"events": [event | {"code": 200} for event in body["events"]]}, None

    def hears(self, name, port, status="completed"):
        event = {"name": name, "server_uuid": port["device_id"], "tag": port["id"], "status": status}
        wait_until(lambda: event in self.events, f"Nova to hear {name}")
        heard, self.events = self.events, []
        return [each["name"] for each in heard]


class Site(ExitStack):
    def build(self, folder):
        self.nova = nova = self.enter_context(Nova())
        self.folder, self.account = folder, nova.account("service", "service")
        nova.catalog["compute"] = f"{nova.url}/compute"
        self.start(auth="keystone")
        nova.catalog["network"] = self.server.url
        self.api = self.client("ops", "admin")
        self.switches = {}
        for number, name in enumerate(("hv1", "hv2"), 1):
            switch = OpenVSwitch(Path(self.enter_context(tempfile.TemporaryDirectory())))
            self.switches[name] = self.enter_context(switch)
            self.api.node(name, number, ovsdb=switch.ovsdb)
        wait_until(
            lambda: all(self.api.show("node", {"id": name})["alive"] for name in self.switches), "the nodes"
        )
        return self

    def start(self, **flags):
        server = Server(self.folder, variables=self.nova.environment(self.account), **flags)
        self.server = self.enter_context(server).answers("/readyz")

    def client(self, project, role):
        headers = {"X-Auth-Token": self.nova.issue(self.nova.account(project, role))}
        return self.enter_context(
            Client(base_url=self.server.url, headers=headers, timeout=60, trust_env=False)
        )

    def instance_port(self, subnet):
        owner = {"device_owner": "compute:nova", "device_id": str(uuid.uuid4()), "binding:host_id": "hv1"}
        return self.api.port(subnet, **owner)

    def plug(self, port, node="hv1"):
        name, label = f"tap{port['id'][:11]}", f"external_ids:iface-id={port['id']}"
        self.switches[node].vsctl(
            "add-port", "br-int", name, "--", "set", "Interface", name, "type=dummy", label
        )
        return name

    def problems(self):
        return [line for line in self.api.call("GET", "/baryon/v1/overview")["mistakes"] if "Nova" in line]


@pytest.fixture
def site(open_vswitch, tmp_path):
    with Site() as site:
        yield site.build(tmp_path)
