"""What a load balancer costs: the time until it serves, its memory, and its speed beside a direct path."""

import json
import socket
import struct
import time
from statistics import median

from benchmarks.measures import Figures
from benchmarks.packets import add_subnet, packet_lab
from benchmarks.usage import heap_megabytes
from controller.lab.api import Resource
from controller.lab.host import Host
from controller.lab.lab import Lab
from controller.lab.waiting import PATIENCE, wait_until

_MEMBER = "10.0.0.6"
# A listener and its member have the same port.
_PLAIN, _IPERF = 80, 5201
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_SAMPLES = 5
_UNLIMITED = dict.fromkeys(("loadbalancer", "listener", "pool", "member", "port"), -1)
# By where a TCP listener is balanced, its pool's algorithm.
KINDS = {"flows": "SOURCE_IP_PORT", "haproxy": "ROUND_ROBIN"}


class _Site:
    """A client and a member, on two nodes of one network."""

    def __init__(self, lab: Lab) -> None:
        self.lab, self.subnet = lab, add_subnet(lab, "10.0.0.0/16")
        self.member = self._guest("member", "hv2", _MEMBER)
        self.client = self._guest("client", "hv3", "10.0.0.5")
        with self.member.entered():
            self.listener = socket.create_server((_MEMBER, _PLAIN), backlog=1024)
        self.listener.settimeout(PATIENCE)
        iperf = self.member.processes / "iperf3"
        command = self.member.command("iperf3", "--server", "--forceflush", f"--port={_IPERF}")
        iperf.start(command, {}, lambda: "listening" in iperf.log.read_text())

    def _guest(self, name: str, node: str, address: str) -> Host:
        api = self.lab.api
        port = api.create("port", network_id=self.subnet["network_id"], fixed_ips=[{"ip_address": address}])
        if name == "member":
            group_id = port["security_groups"][0]
            api.create("security_group_rule", security_group_id=group_id, direction="ingress", protocol="tcp")
        return self.lab.plug(port["id"], node, name)

    def add(self, algorithm: str) -> Resource:
        def listener(port: int) -> Resource:
            members = [{"address": _MEMBER, "protocol_port": port}]
            pool = {"protocol": "TCP", "lb_algorithm": algorithm, "members": members}
            return {"protocol": "TCP", "protocol_port": port, "default_pool": pool}

        listeners = [listener(_PLAIN), listener(_IPERF)]
        return self.lab.api.create("loadbalancer", vip_subnet_id=self.subnet["id"], listeners=listeners)

    def remove(self, balancer: Resource) -> None:
        self.lab.api.call("DELETE", f"/v2/lbaas/loadbalancers/{balancer['id']}", cascade=True)

    def await_active(self) -> None:
        def is_done() -> bool:
            return not self.lab.api.list("loadbalancer", provisioning_status="PENDING_CREATE")

        wait_until(is_done, "the load balancers to be ACTIVE", 300)
        self.lab.api.converge()

    def connect(self, address: str) -> None:
        """In the client's namespace. The member has accepted the connection when this returns."""
        with socket.create_connection((address, _PLAIN), PATIENCE) as connection:
            # So that no port stays taken in TIME_WAIT.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
            self.listener.accept()[0].close()

    def memory(self) -> tuple[float, float]:
        """Of what the shims run, and of the controller and the switches."""
        shims = [pid for shim in self.lab.shims.values() for pid in shim.processes.pids()]
        switches = [pid for node in self.lab.nodes.values() for pid in node.ovs.processes.pids()]
        controller = self.lab.controllers["controller1"].server.pids()
        return heap_megabytes(shims), heap_megabytes({*switches, *controller})


def measure_balancers(count: int, seconds: int, connections: int) -> dict[str, Figures]:
    results: dict[str, Figures] = {}
    for kind, algorithm in KINDS.items():
        with packet_lab() as lab:
            site = _Site(lab)
            lab.api.call("PUT", f"/v2.0/quotas/{site.subnet['project_id']}", {"quota": _UNLIMITED})
            if not results:
                results["direct"] = _speed(site, _MEMBER, seconds, connections)
            idle = site.memory()
            for total, more in ((1, 0), (count, count - 2)):
                for _ in range(more):
                    site.add(algorithm)
                site.await_active()
                figures, address = _one_more(site, algorithm)
                shims, rest = ((now - then) / total for now, then in zip(site.memory(), idle, strict=True))
                if total > 1:  # of one, the processes' own warming up would be most
                    figures["heap of each in the controller and switches (MB)"] = rest
                figures["heap of each on its shim (MB)"] = shims
                results[f"{kind}, {total}"] = figures | _speed(site, address, seconds, connections)
            results[f"direct, beside {count} in {kind}"] = _speed(site, _MEMBER, seconds, connections)
    return results


def _one_more(site: _Site, algorithm: str) -> tuple[Figures, str]:
    """As a client does: it waits for ACTIVE, and then connects. The last one stays, and this is its VIP."""

    def is_active() -> bool:
        return bool(site.lab.api.get("loadbalancer", balancer["id"])["provisioning_status"] == "ACTIVE")

    times = []
    for left in reversed(range(_SAMPLES)):
        start = time.perf_counter()
        balancer = site.add(algorithm)
        wait_until(is_active, "the load balancer to be ACTIVE")
        with site.client.entered():
            site.connect(balancer["vip_address"])
        times.append((time.perf_counter() - start) * 1000)
        if left:
            site.remove(balancer)
            site.lab.api.converge()
    return {"request to ACTIVE and a connection, median (ms)": median(times)}, balancer["vip_address"]


def _speed(site: _Site, address: str, seconds: int, connections: int) -> Figures:
    with site.client.entered():
        site.connect(address)
        start = time.perf_counter()
        for _ in range(connections):
            site.connect(address)
        rate = connections / (time.perf_counter() - start)
    report = site.client.run(
        "iperf3", "--json", f"--client={address}", f"--port={_IPERF}", f"--time={seconds}"
    )
    return {
        "new connections, one at a time (a second)": rate,
        "TCP throughput (Mbit/s)": float(json.loads(report.stdout)["end"]["sum_received"]["bits_per_second"])
        / 1e6,
    }
