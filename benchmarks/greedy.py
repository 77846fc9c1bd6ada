"""A member who sends the costliest requests that the default quotas allow, or refuse, without a pause.

It is a process of its own: python -m benchmarks.greedy REST_URL GRPC_ADDRESS TOKEN PORT_ID PORT_ID
"""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import grpc
import httpx

from baryon.v1.watch_service_pb2 import WatchRequest
from baryon.v1.watch_service_pb2_grpc import WatchServiceStub
from controller.api.grpc.watch import WATCHES_A_PROJECT
from controller.lab.api import Resource

READY = "All is made"
_FLOODERS = 50


def _addresses(block: int, count: int) -> Iterator[str]:
    return (f"172.{16 + block}.{number // 250}.{number % 250 + 1}" for number in range(count))


class Greedy:
    def __init__(self, url: str, token: str, ends: list[str]) -> None:
        self._http = httpx.Client(base_url=url, headers={"X-Auth-Token": token}, timeout=120, trust_env=False)
        self._ends = ends
        self._network = self._make("networks", {})
        self._subnet = self._add_subnet(self._network, "10.1.0.0/16")
        self._send("POST", "/v2.0/ports", {"ports": [{"network_id": self._network["id"]}] * 450})
        self._groups = [self._make("address-groups", {"addresses": [*_addresses(n, 10_000)]}) for n in (0, 1)]
        [self._own] = self._send("GET", f"/v2.0/ports/{ends[0]}")["port"]["security_groups"]
        self._rules = [self._add_rule(number) for number in range(15)]
        self._balancers = [self._add_balancer() for _ in range(4)]
        odd = self._make("networks", {})
        self._add_subnet(odd, "fd00:1::/56")
        self._add_subnet(
            odd, "10.2.0.0/24", host_routes=[{"destination": "10.3.0.0/24", "nexthop": "0.0.0.0"}]
        )
        for name in ("ignore", "101"):
            self._make("ports", {"network_id": odd["id"], "dns_name": name})

    def habits(self) -> list[Callable[[], object]]:
        trace = f"/baryon/v1/trace?from={self._ends[0]}&to={self._ends[1]}&traffic=tcp/9"
        return [
            self._churn_subnets,
            self._churn_balancers,
            self._churn_addresses,
            lambda: self._send("GET", trace),
            *[lambda: self._send("GET", "/v2.0/ports")] * _FLOODERS,
        ]

    def _churn_subnets(self) -> None:
        slaac = {"network_id": self._network["id"], "ip_version": 6, "ipv6_address_mode": "slaac"}
        for count in (99, 1000, 9):
            subnets = [slaac | {"cidr": f"fd00:2:0:{number:x}::/64"} for number in range(count)]
            for subnet in self._send("POST", "/v2.0/subnets", {"subnets": subnets}).get("subnets", ()):
                self._send("DELETE", f"/v2.0/subnets/{subnet['id']}")

    def _churn_balancers(self) -> None:
        self._send("DELETE", f"/v2/lbaas/loadbalancers/{self._balancers.pop(0)['id']}?cascade=true")
        self._balancers.append(self._add_balancer())

    def _churn_addresses(self) -> None:
        for group in self._groups:
            self._send(
                "PUT", f"/v2.0/address-groups/{group['id']}", {"address_group": {"name": f"{time.time()}"}}
            )
        for number, rule in enumerate(self._rules[:2]):
            self._send("DELETE", f"/v2.0/security-group-rules/{rule['id']}")
            self._rules[number] = self._add_rule(number)

    def _add_subnet(self, network: Resource, cidr: str, **fields: object) -> Resource:
        version = 6 if ":" in cidr else 4
        return self._make(
            "subnets", {"network_id": network["id"], "ip_version": version, "cidr": cidr, **fields}
        )

    def _add_rule(self, number: int) -> Resource:
        ports = dict.fromkeys(("port_range_min", "port_range_max"), 1000 + number)
        rule = {"security_group_id": self._own, "direction": "ingress", "protocol": "tcp", **ports}
        return self._make(
            "security-group-rules", rule | {"remote_address_group_id": self._groups[number % 2]["id"]}
        )

    def _add_balancer(self) -> Resource:
        members = [{"address": address, "protocol_port": 80} for address in _addresses(2, 500)]
        pool = {"name": "all", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": members}
        listeners = [
            {"protocol": "TCP", "protocol_port": 1 + n, "default_pool": {"name": "all"}} for n in range(50)
        ]
        tree = {"vip_subnet_id": self._subnet["id"], "pools": [pool], "listeners": listeners}
        return self._make("lbaas/loadbalancers", tree)

    def _make(self, collection: str, fields: Resource) -> Resource:
        singular = collection.rpartition("/")[2][:-1].replace("-", "_")
        reply = self._send("POST", f"/v2.0/{collection}", {singular: fields})
        if singular not in reply:
            raise SystemExit(f"{singular}: {reply}")
        return dict(reply[singular])

    def _send(self, method: str, path: str, body: object = None) -> Any:
        """It takes no notice of Retry-After."""
        while (reply := self._http.request(method, path, json=body)).status_code == 429:
            print(method, path, 429, flush=True)
        print(method, path, reply.status_code, flush=True)
        return reply.json() if reply.content else {}


def _watch(channel: grpc.Channel, token: str) -> None:
    with suppress(grpc.RpcError):
        for _ in WatchServiceStub(channel).Watch(WatchRequest(), metadata=(("x-auth-token", token),)):
            pass


def _repeat(habit: Callable[[], object]) -> None:
    while True:
        habit()


def main(url: str, address: str, token: str, *ends: str) -> None:
    habits = Greedy(url, token, list(ends)).habits()
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", False)])
    for habit in (*habits, *[lambda: _watch(channel, token)] * WATCHES_A_PROJECT):
        threading.Thread(target=_repeat, args=(habit,)).start()
    print(READY, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
