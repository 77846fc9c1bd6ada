"""A controller of the lab, on a host of its own."""

import json
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from controller.lab.api import Api
from controller.lab.database import Database
from controller.lab.host import Host
from controller.lab.plan import (
    MANAGEMENT,
    MANAGEMENT_SUBNET,
    METADATA_ADDRESS,
    PHYSNET1,
    PHYSNET1_VLANS,
    Plan,
    Site,
    address_in,
)
from controller.lab.wires import Wires

SERVICES = {"rest": 9696, "grpc": 9697, "openflow": 6653}


def controller_environment(settings: Mapping[str, object]) -> dict[str, str]:
    """The variables that give a controller the lab's settings, then `settings`, and this very code."""
    chosen = {
        "auth": "none",
        "allow_remote_without_auth": True,
        "allow_remote_without_tls": True,
        "default_quota": -1,
        "vlan_ranges": "{}:{}:{}".format(PHYSNET1, *PHYSNET1_VLANS),
        **settings,
        "metadata_address": METADATA_ADDRESS,
    }
    variables = {
        f"BARYON_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in chosen.items()
    }
    return variables | {"PYTHONPATH": str(Path(__file__).parents[2]), "PYTHONSAFEPATH": "1"}


class Controller(Host):
    def __init__(self, site: Site, plan: Plan, number: int) -> None:
        super().__init__(site, plan, f"controller{number}")
        self.address = address_in(MANAGEMENT_SUBNET, 10 + number)
        self.server = self.processes / "baryon"
        self.database = site.state / "baryon.db"
        shared = plan.controllers > 1
        self.database_url = Database(site, plan).url if shared else f"sqlite:///{quote(str(self.database))}"
        self.endpoints = {
            service: f"127.0.0.1:{plan.ports[f'{self.name}/{service}']}"
            if plan.sandbox
            else f"{self.address.ip}:{port}"
            for service, port in SERVICES.items()
        }
        self.url = f"http://{self.endpoints['rest']}"

    def build(self, wires: Wires) -> None:
        self.connect(wires)
        self.start()

    def connect(self, wires: Wires) -> None:
        self.create()
        if self.namespace:
            wires.connect(self, MANAGEMENT, MANAGEMENT, str(self.address))

    def start(self) -> None:
        flags = [f"--{service}={endpoint}" for service, endpoint in self.endpoints.items()]
        flags.append(f"--database={self.database_url}")
        command = self.command(self.plan.python, "-m", "controller.cli.main", "serve", *flags)
        api = Api(self.url, self)
        with api.http:
            self.server.start(command, self.plan.environment, lambda: api.answers("/healthz"))

    def describe(self) -> dict[str, object]:
        return {
            "rest": self.url,
            "grpc": self.endpoints["grpc"],
            "openflow": self.endpoints["openflow"],
            "pid": self.server.server_pid(),
            "log": str(self.server.log),
        }
