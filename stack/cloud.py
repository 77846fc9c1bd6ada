"""A running stack, as a process inside it sees it."""

import os
import sys
from functools import cached_property
from pathlib import Path

import openstack
from openstack.connection import Connection

from controller.lab.host import Client, Host
from controller.lab.openvswitch import Datapath
from controller.lab.plan import METADATA_ADDRESS, Plan, Site
from stack.compute import Compute
from stack.layout import BARYON_CA, BARYON_URL, CONTROLLER, REGION, STATE, credentials
from stack.programs import listens, run, start

IMAGE, FLAVOR, LARGER_FLAVOR = "busybox", "tiny", "small"


def connect(user: str) -> Connection:
    return openstack.connect(
        auth=credentials(user),
        region_name=REGION,
        cacert=str(BARYON_CA) if BARYON_CA.exists() else None,
        load_yaml_config=False,
        load_envvars=False,
    )


class Cloud:
    """The calling process must be in the network namespace of `mgmt`."""

    def __init__(self) -> None:
        self.site = site = Site(STATE)
        self.plan = plan = Plan(2, Datapath.NETDEV, ports={}, environment={}, python=sys.executable)
        self.mgmt = Client(site, plan, "mgmt")
        self.controller = Host(site, plan, "controller1")
        self.computes = {each.name: each for each in (Compute(site, plan, n + 1) for n in range(plan.nodes))}

    @cached_property
    def admin(self) -> Connection:
        return connect("admin")

    def client_environment(self) -> dict[str, str]:
        """What makes `openstack` a member's and `baryon` an admin's."""
        return {
            "OS_CLIENT_CONFIG_FILE": str(STATE / "clouds.yaml"),
            "OS_CLOUD": "member",
            "BARYON_URL": BARYON_URL,
            "BARYON_CA": str(BARYON_CA),
            "BARYON_TOKEN": str(self.admin.auth_token),
            "BARYON_LAB": str(STATE),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
        }

    def baryon(self, *words: object) -> str:
        return run(self.mgmt, "baryon", *words, env=self.client_environment())

    def start_controller(self) -> None:
        etc = self.controller.folder / "etc/baryon"
        lines = (etc / "keystone.env").read_text().splitlines()
        account = dict(line.split("=", 1) for line in lines if not line.startswith("#"))
        start(
            *(self.controller, "baryon"),
            *(sys.executable, "-m", "controller.cli.main", "serve", f"--config={etc}/baryon.toml"),
            env=account | {"BARYON_METADATA_ADDRESS": METADATA_ADDRESS},
            ready=listens(CONTROLLER, 9696),
        )

    def kill_controller(self) -> None:
        self.controller.processes.kill()
