"""A lab under a stock Neutron, inside the namespaces that `seal` made. It follows docs/operate/neutron.md.

Run as: python -m stack.neutron
"""

import json
import os
import secrets
import shutil
import socket
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

from openstack.utils import ensure_service_version

from controller.lab.api import Api
from controller.lab.errors import LabError
from controller.lab.host import Client
from controller.lab.lab import Lab
from controller.lab.plan import PUBLIC
from stack.cloud import connect
from stack.layout import CLONE, MGMT, REGION, SECRET_FILE, STATE, VENV, credentials, sample, template, write
from stack.programs import logs, run, start, together
from stack.services import Services

# Two processes serve the API. The second asks for no token, so that the lab can bind ports as Nova would.
_APIS = {"keystone": 9696, "noauth": 9797}
NEUTRON_URL, OPEN_URL = (f"http://{MGMT}:{port}" for port in _APIS.values())
_DRIVER = STATE / "driver"
# A process's title would overwrite the mark by which the lab finds it.
_VARIABLES = {"PYTHONPATH": str(_DRIVER), "SPT_NOENV": "1"}


class Neutron:
    """The calling process must be in the network namespace of `mgmt`."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.mgmt = lab, Client(lab.site, lab.plan, "mgmt", _VARIABLES)
        self.services = Services(self.mgmt)
        self.api = Api(OPEN_URL, self.mgmt)
        self.apis = [self.mgmt.processes / f"neutron-{name}" for name in _APIS]
        self.workers = self.mgmt.processes / "neutron-periodic-workers"

    def client_environment(self) -> dict[str, str]:
        own = {name: value for name, value in self.lab.mgmt.variables.items() if not name.startswith("OS_")}
        return own | {"OS_CLIENT_CONFIG_FILE": str(STATE / "clouds.yaml"), "OS_CLOUD": "admin"}

    def install(self) -> None:
        source = shutil.copytree(
            CLONE / "baryon_neutron", STATE / "tmp/baryon_neutron"
        )  # a build leaves files
        offline = "--no-index", "--no-deps", "--no-build-isolation"
        run(self.mgmt, sys.executable, "-m", "pip", "install", *offline, f"--target={_DRIVER}", source)
        for name in _APIS:
            write(self._files(name)[0], template("neutron.conf", auth_strategy=name))
        # A lab's controller has no TLS.
        lines = sample("neutron.conf").replace("https://", "http://").splitlines(keepends=True)
        write(self._files("")[1], "".join(line for line in lines if not line.startswith("cafile")))
        run(self.mgmt, VENV / "bin/neutron-db-manage", *self._flags, "upgrade", "heads")

    def start(self) -> None:
        """Whatever of it does not run."""

        def serve(name: str, port: int) -> None:
            files = {"OS_NEUTRON_CONFIG_FILES": ";".join(map(str, self._files(name)))}
            self.services.serve(f"neutron-{name}", "neutron.wsgi.api", port, **files, **_VARIABLES)

        def start_workers() -> None:
            if not self.workers.server_pid():
                name = self.workers.path.name
                ready = logs(self.mgmt, name, "Baryon's follower has started")
                start(self.mgmt, name, VENV / "bin" / name, *self._flags, env=_VARIABLES, ready=ready)

        together(*(partial(serve, *each) for each in _APIS.items()), start_workers)

    def _files(self, api: str) -> tuple[Path, Path]:
        etc = self.mgmt.folder / "etc/neutron"
        return etc / f"neutron-{api}.conf", etc / "baryon.conf"

    @property
    def _flags(self) -> list[str]:
        return [f"--config-file={each}" for each in self._files("keystone")]


def main() -> None:
    if os.getppid() != 1:
        sys.exit("This rewrites /etc, so it runs only inside a stack. Use: sudo ./run neutron")
    write(SECRET_FILE, secrets.token_hex(8))
    socket.sethostname("mgmt")
    write(Path("/etc/hosts"), f"127.0.0.1 localhost\n{MGMT} mgmt\n")
    write(Path("/etc/resolv.conf"), "")
    print("Starting a lab and MariaDB", flush=True)
    lab = Lab.up(STATE, nodes=2, settings={"follow_neutron": True})
    replace(lab.plan, neutron_url=OPEN_URL).save(lab.site.plan)
    with lab.mgmt.entered():
        neutron = Neutron(lab)
        neutron.services.start_mariadb()

        def keystone() -> None:
            neutron.services.start_keystone()
            _add_accounts()

        print("Starting Keystone and Neutron", flush=True)
        together(keystone, neutron.install)
        neutron.start()
        _add_public_network(neutron.api)


def _add_accounts() -> None:
    identity = ensure_service_version(connect("admin").identity, "3")
    service, member = (identity.create_project(name=name) for name in ("service", "member"))
    for name, project, roles in (("member", member, ["member"]), ("neutron", service, ["service", "admin"])):
        user = identity.create_user(name=name, password=credentials(name)["password"])
        for role in roles:
            identity.assign_project_role_to_user(
                project, user, identity.find_role(role, ignore_missing=False)
            )
    network = identity.create_service(name="neutron", type="network")
    for interface in ("public", "internal"):
        identity.create_endpoint(
            service_id=network.id, interface=interface, url=NEUTRON_URL, region_id=REGION
        )
    clouds = {user: {"auth": credentials(user), "region_name": REGION} for user in ("member", "admin")}
    write(STATE / "clouds.yaml", json.dumps({"clouds": clouds}, indent=2))


def _add_public_network(api: Api) -> None:
    owned = {"name": PUBLIC, "project_id": connect("admin").current_project_id}
    wire = {"provider:network_type": "flat", "provider:physical_network": PUBLIC, "router:external": True}
    network = api.create("network", **owned, **wire)
    pools = [{"start": "203.0.113.10", "end": "203.0.113.250"}]
    addresses = {"ip_version": 4, "cidr": "203.0.113.0/24", "allocation_pools": pools, "enable_dhcp": False}
    api.create("subnet", network_id=network["id"], **owned, **addresses)


if __name__ == "__main__":
    try:
        main()
    except LabError as error:
        sys.exit(str(error))
