import json
import os
import signal

import pytest

from controller.lab.plan import METADATA_ADDRESS
from controller.lab.waiting import wait_until


class Services:
    """What the shims run, as a test sees it."""

    def __init__(self, cloud):
        self._cloud = cloud

    def network(self, *cidrs, **fields):
        network = self._cloud.network(**fields)
        for cidr in cidrs:
            self._cloud.subnet(network, cidr, enable_dhcp=True)
        self._cloud.converge()
        return network

    def servers(self, network):
        """The network's DHCP ports, by node."""
        ports = self._cloud.api.list("port", network_id=network.id, device_owner="network:dhcp")
        return {port["binding:host_id"]: port for port in ports if port["binding:host_id"]}

    def addresses(self, network):
        """Those of the network's DHCP ports, each with its node."""
        ports = self._cloud.api.list("port", network_id=network.id, device_owner="network:dhcp")
        return {port["fixed_ips"][0]["ip_address"]: port["binding:host_id"] for port in ports}

    def answers(self, guest, server):
        """Whether the name server at this address knows the guest."""
        name = f"host-{guest.ip.replace('.', '-')}"
        return guest.ip in guest.host.run("busybox", "nslookup", "-type=a", name, server, check=False).stdout

    def agent(self, node):
        [agent] = self._cloud.api.list("agent", host=node, agent_type="DHCP agent")
        return agent

    def folder(self, port):
        return self._cloud.lab.shims[port["binding:host_id"]].state / "namespaces" / port["id"]

    def errors(self):
        return self._cloud.api.call("GET", "/baryon/v1/status")["errors"]

    def pids(self, port):
        return {path.stem: path.read_text().strip() for path in self.folder(port).glob("*.pid")}

    def kill(self, port, daemon):
        pid = int(self.pids(port)[daemon])
        assert pid in self._cloud.node(port["binding:host_id"]).processes.pids()
        os.kill(pid, signal.SIGKILL)

    def renew(self, guest):
        """Have its IPv4 client renew now, and return the new lease."""
        lease = guest.host.folder / "lease.4"
        lease.unlink()
        pid = int((guest.host.folder / "udhcpc.pid").read_text())
        assert pid in guest.host.processes.pids()
        os.kill(pid, signal.SIGUSR1)
        wait_until(lease.exists, "the lease to be renewed")
        return guest.host.dhcp.lease()

    def resolve(self, guest, name):
        found = guest.host.run("getent", "ahosts", name, check=False).stdout
        return {line.split()[0] for line in found.splitlines()}

    def metadata(self, guest, *curl_options):
        """Who Nova's stand-in takes the guest for, or None."""
        url = f"http://{METADATA_ADDRESS}/openstack/latest/meta_data.json"
        answer = guest.host.run("curl", "-sf", "--noproxy", "*", "-m", "3", *curl_options, url, check=False)
        return json.loads(answer.stdout) if answer.returncode == 0 else None


@pytest.fixture
def services(cloud):
    logs = {shim.processes.log: shim.processes.log.stat().st_size for shim in cloud.lab.shims.values()}
    yield Services(cloud)
    written = "".join(log.read_text()[size:] for log, size in logs.items())
    print(written)
    assert "Traceback" not in written
