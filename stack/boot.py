"""Builds a stack, inside the namespaces that `seal` made. Baryon's part follows docs/operate/.

Run as: python -m stack.boot IMAGE [SOCKET], where Horizon is to serve that inherited socket too.
"""

import json
import os
import secrets
import shutil
import socket
import sys
from functools import partial
from pathlib import Path

from openstack.utils import ensure_service_version

from controller import pki
from controller.lab.errors import LabError
from controller.lab.host import Machine
from controller.lab.plan import MANAGEMENT, MANAGEMENT_SUBNET, OUTSIDE_ADDRESSES, PUBLIC
from controller.lab.waiting import wait_until
from controller.lab.wires import Wires
from stack import compute
from stack.cloud import FLAVOR, IMAGE, LARGER_FLAVOR, Cloud
from stack.layout import (
    BARYON_CA,
    CONTROLLER,
    MGMT,
    PKI,
    REGION,
    SECRET_FILE,
    SHELL_ADDRESS,
    STATE,
    credentials,
    sample,
    write,
)
from stack.programs import run, together
from stack.services import ENDPOINTS, Services


def main(image: str, *horizon_sockets: str) -> None:
    if os.getppid() != 1:
        sys.exit("This rewrites /etc, so it runs only inside a stack. Use: sudo ./run openstack")
    cloud = Cloud()
    _build_hosts(cloud)
    with cloud.mgmt.entered():
        services, computes = Services(cloud.mgmt), cloud.computes.values()
        _say("Starting MariaDB, RabbitMQ and libvirt")
        together(
            services.start_mariadb,
            services.start_rabbitmq,
            *(start for each in computes for start in (each.start_libvirt, each.start_sshd)),
        )

        def keystone_and_baryon() -> None:
            services.start_keystone()
            _add_accounts(cloud)
            _start_baryon(cloud)

        _say("Starting Keystone, Baryon, Glance and Placement")
        together(keystone_and_baryon, services.prepare_nova, services.start_glance, services.start_placement)
        _say("Starting Nova and Horizon")
        together(
            partial(services.start_nova_worker, "conductor"),
            partial(services.start_nova_worker, "scheduler"),
            services.start_nova_apis,
            partial(services.start_horizon, *horizon_sockets),
            *(each.start_nova for each in computes),
        )
        _furnish(cloud, image)
        for each in computes:
            wait_until(each.has_told_nova_its_resources, f"{each} to report to Nova")
        services.nova_manage("cell_v2", "discover_hosts")


def _say(text: str) -> None:
    print(text, flush=True)


def _build_hosts(cloud: Cloud) -> None:
    write(SECRET_FILE, secrets.token_hex(8))
    addresses = {"mgmt": MGMT} | {name: each.address for name, each in cloud.computes.items()}
    socket.sethostname("mgmt")
    write(
        Path("/etc/hosts"),
        "127.0.0.1 localhost\n" + "".join(f"{ip} {name}\n" for name, ip in addresses.items()),
    )
    write(Path("/etc/resolv.conf"), "")

    wires, outside = Wires(cloud.site, cloud.plan), Machine(cloud.site, cloud.plan, "outside")
    for host in (wires, outside, cloud.mgmt, cloud.controller):
        host.create()
    cloud.plan.save(cloud.site.plan)  # for `baryon lab exec`
    for host, address in ((cloud.mgmt, MGMT), (cloud.controller, CONTROLLER)):
        wires.connect(host, MANAGEMENT, MANAGEMENT, f"{address}/{MANAGEMENT_SUBNET.prefixlen}")
    wires.connect(outside, PUBLIC, "eth0", *OUTSIDE_ADDRESSES)
    wires.connect(cloud.mgmt, PUBLIC, PUBLIC, f"{SHELL_ADDRESS}/24")

    pki.create_authorities(PKI)
    pki.issue(PKI, "controllers", "ctl", [CONTROLLER], days=365, replace=False)
    compute.prepare_system(cloud.mgmt)
    for each in cloud.computes.values():
        pki.issue(PKI, "nodes", each.name, [], days=365, replace=False)
        each.build(wires, cloud.computes.values())
        each.configure()


def _add_accounts(cloud: Cloud) -> None:
    """Those of a cloud that has yet to hear of Baryon."""
    identity = ensure_service_version(cloud.admin.identity, "3")
    users = {}
    for user, project in (("member", "member"), ("nova", "service")):
        project_id = identity.create_project(name=project).id
        users[user] = project_id, identity.create_user(name=user, password=credentials(user)["password"]).id
    identity.assign_project_role_to_user(*users["member"], identity.find_role("member", ignore_missing=False))
    for kind, url in ENDPOINTS.items():
        service = identity.create_service(name=kind, type=kind)
        for interface in ("public", "internal"):
            identity.create_endpoint(service_id=service.id, interface=interface, url=url, region_id=REGION)
    clouds = {
        user: {"auth": credentials(user), "region_name": REGION, "cacert": str(BARYON_CA)}
        for user in ("member", "admin")
    }
    write(STATE / "clouds.yaml", json.dumps({"clouds": clouds}, indent=2))


def _start_baryon(cloud: Cloud) -> None:
    as_admin = cloud.client_environment() | {"OS_CLOUD": "admin"}
    run(cloud.mgmt, "sh", "-ec", sample("keystone.sh"), env=as_admin)
    del cloud.admin  # its catalog is older than the endpoints

    root = cloud.controller.folder
    etc = root / "etc/baryon"
    shutil.copytree(PKI / "controllers/ctl", etc / "controller-tls")
    write(etc / "baryon.toml", sample("baryon.toml", root).replace('auth = "token"', 'auth = "keystone"'))
    write(etc / "keystone.env", sample("keystone.env"))
    cloud.start_controller()
    for name, node in cloud.computes.items():
        cloud.baryon(
            *("node", "add", name, f"--ovsdb=ssl:{node.address}:6640", f"--tunnel-ip={node.tunnel_ip}"),
            *(f"--bridge-mapping={wire}:{bridge}" for wire, bridge in node.bridge_mappings.items()),
            "--gateway",
        )
        node.start_shim()


def _furnish(cloud: Cloud, image: str) -> None:
    """What an admin provides before a member can boot anything."""
    admin = cloud.admin
    admin.image.create_image(
        IMAGE, filename=image, disk_format="raw", container_format="bare", visibility="public"
    )
    for name, ram in ((FLAVOR, 192), (LARGER_FLAVOR, 256)):
        admin.compute.create_flavor(name=name, ram=ram, vcpus=1, disk=1)
    network = admin.network
    public = network.create_network(
        name=PUBLIC,
        is_router_external=True,
        is_default=True,
        provider_network_type="flat",
        provider_physical_network=PUBLIC,
    )
    network.create_subnet(
        name=PUBLIC,
        network_id=public.id,
        ip_version=4,
        cidr="203.0.113.0/24",
        is_dhcp_enabled=False,
        allocation_pools=[{"start": "203.0.113.10", "end": "203.0.113.250"}],
    )
    network.create_subnet_pool(
        name="default", prefixes=["10.128.0.0/16"], default_prefix_length=24, is_default=True, is_shared=True
    )


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except LabError as error:
        sys.exit(str(error))
