import re
import select
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx

from controller.lab.plan import METADATA_ADDRESS, NOVA_ADDRESS, NOVA_PORT
from controller.lab.waiting import wait_until
from node_shim.daemons.haproxy import User


def identity(guest):
    return {"uuid": guest.port["device_id"], "project_id": guest.port["project_id"], "address": guest.ip}


def test_tenants_with_the_same_address_each_get_their_own_identity(cloud, services):
    red, blue = services.network("10.0.0.0/24"), services.network("10.0.0.0/24")
    cloud.router(blue)
    [default] = cloud.api.list("security_group", project_id=red["project_id"], name="default")
    isolated = cloud.guest(
        red, "10.0.0.5", on="hv3", dhcp=True, device_id="red-1", security_groups=[default["id"]]
    )
    routed = cloud.guest(blue, "10.0.0.5", on="hv3", device_id="blue-1")

    assert "via 10.0.0.1" in routed.run("ip", "route", "get", METADATA_ADDRESS)
    assert services.metadata(isolated) == identity(isolated)
    assert services.metadata(routed) == identity(routed)

    claims = ("X-Instance-ID: blue-1", "x_instance_id: blue-1", "X-Tenant-ID: a", "X-Forwarded-For: 10.0.0.6")
    assert services.metadata(isolated, *(f"-H{claim}" for claim in claims)) == identity(isolated)

    cloud.update(isolated.port, device_id='red "2"; %[src] \\')
    assert services.metadata(isolated) == identity(isolated)
    cloud.update(isolated.port, device_id="blue-1\r\nX-Tenant-ID: a")
    assert services.metadata(isolated) is None


def test_a_request_passes_only_from_its_ports_own_address(cloud, services):
    network = services.network("10.0.0.0/24", port_security_enabled=False)
    cloud.port(network, "10.0.0.5", device_id="absent")
    guest = cloud.guest(network, "10.0.0.6", on="hv3", dhcp=True, device_id="own")
    guest.add_address("10.0.0.5/24")
    server = guest.host.dhcp.lease()["serverid"]

    guest.run("ping", "-c1", "-w5", "-I", "10.0.0.5", server)  # nothing else minds the borrowed address
    assert services.metadata(guest, "--interface", "10.0.0.5") is None
    assert services.metadata(guest, "--interface", "10.0.0.6") == identity(guest)


def test_the_stand_in_for_nova_checks_the_signature(cloud):
    headers = {"X-Instance-ID": "a", "X-Instance-ID-Signature": "0" * 64}
    with cloud.lab.mgmt.entered():
        reply = httpx.get(f"http://{NOVA_ADDRESS}:{NOVA_PORT}", headers=headers, trust_env=False)
    assert reply.status_code == 403


def test_only_a_metadata_proxy_may_have_a_request_signed(cloud, services):
    network = services.network("10.0.0.0/24")
    guest = cloud.guest(network, "10.0.0.6", on="hv3", dhcp=True, device_id="own")
    assert services.metadata(guest) == identity(guest)
    node, port = services.servers(network).popitem()
    state = cloud.lab.shims[node].state
    pids = services.pids(port) | {"relay": (state / "relay.pid").read_text().strip()}
    owners = {name: Path("/proc", pids[name], "status").read_text() for name in ("dns", "metadata", "relay")}
    users = {name: int(re.search(r"Uid:\s(\d+)", status)[1]) for name, status in owners.items()}

    def is_signed_for(user):
        ask = [
            "curl",
            "-sf",
            "-m",
            "3",
            "--unix-socket",
            state / "jail/nova",
            "-HX-Instance-ID: a",
            "http://a/",
        ]
        return (
            subprocess.run(ask, user=user, group=user, extra_groups=[], capture_output=True).returncode == 0
        )

    assert is_signed_for(users["metadata"])
    assert not any(map(is_signed_for, (users["dns"], users["relay"], int(User.BALANCER))))
    assert not any(re.search(r"(Gid|Groups):.*\s0\s", status) for status in owners.values())


def test_idle_connections_use_up_only_their_guests_and_their_projects_share(cloud, services):
    def hold(guest, count):
        """A connection that is over a limit is closed, and so can be read."""
        held = [guest.socket(socket.SOCK_STREAM) for _ in range(count)]
        for connection in held:
            connection.settimeout(10)
            with suppress(ConnectionResetError):
                connection.connect((METADATA_ADDRESS, 80))
        return held

    def still_open(held):
        poll = select.poll()
        for connection in held:
            poll.register(connection, select.POLLIN)
        return len(held) - len(poll.poll(0))

    network = services.network("10.0.0.0/24", shared=True, port_security_enabled=False)
    cloud.api.call("DELETE", f"/v2.0/agents/{services.agent('hv2')['id']}/dhcp-networks/{network.id}")
    cloud.converge()
    first, *others = (cloud.guest(network, dhcp=True, device_id=f"vm{n}") for n in range(9))
    quiet = cloud.guest(network, dhcp=True, device_id="quiet", project_id="blue")

    held = hold(first, 500)
    wait_until(lambda: still_open(held) == 32, "all but the guest's share to be closed")
    assert services.metadata(others[0]) == identity(others[0])
    held += [connection for guest in others for connection in hold(guest, 32)]
    wait_until(lambda: still_open(held) <= 256, "all but the project's share to be closed")
    assert services.metadata(quiet) == identity(quiet)
    assert still_open(held) > 200
