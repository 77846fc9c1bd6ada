"""How closely QoS holds iperf3 to a limit."""

import json
import subprocess
from dataclasses import dataclass
from itertools import product

from benchmarks.packets import OUTSIDE, add_outside_subnet, add_subnet, packet_lab, serve_iperf
from controller.lab.api import Resource
from controller.lab.errors import LabError
from controller.lab.host import Host
from controller.lab.lab import Lab
from controller.lab.ping import pings

_POLICIES = "/v2.0/qos/policies"
_FIRST_PORT = 5201
# How far from its limit a stream may be.
_TOLERANCES = {"UDP": 0.1, "TCP": 0.2}
_PAYLOAD_BYTES, _SMALL_PAYLOAD_BYTES = 1400, 64
_PACKETS_A_SECOND = 1000


@dataclass(frozen=True)
class Stream:
    on: str
    direction: str
    protocol: str
    limit: int
    counts_packets: bool = False

    def __str__(self) -> str:
        unit = "packets/s" if self.counts_packets else "kbit/s"
        return f"{self.on}, {self.direction}, {self.protocol} ({unit})"

    def tolerates(self, rate: float) -> bool:
        return abs(rate / self.limit - 1) <= _TOLERANCES[self.protocol]

    @property
    def options(self) -> list[str]:
        """UDP is sent at twice the limit."""
        words = ["--reverse"] if self.direction == "ingress" else []
        if self.protocol == "TCP":
            return words
        size = _SMALL_PAYLOAD_BYTES if self.counts_packets else _PAYLOAD_BYTES
        bits = 2 * self.limit * (8 * size if self.counts_packets else 1000)
        return [*words, "--udp", f"--length={size}", f"--bitrate={bits}"]

    def rate(self, report: Resource) -> float:
        """Of payload, as the receiver counted it."""
        bits = float(report["end"]["sum_received"]["bits_per_second"])
        return bits / (8 * _SMALL_PAYLOAD_BYTES if self.counts_packets else 1000)


def _policy(lab: Lab, stream: Stream) -> str:
    policy = lab.api.call("POST", _POLICIES, {"policy": {}})["policy"]
    kind = "packet_rate_limit_rule" if stream.counts_packets else "bandwidth_limit_rule"
    limit = {"max_kpps": stream.limit // 1000} if stream.counts_packets else {"max_kbps": stream.limit}
    lab.api.call(
        "POST", f"{_POLICIES}/{policy['id']}/{kind}s", {kind: limit | {"direction": stream.direction}}
    )
    return str(policy["id"])


def _guest(lab: Lab, public_id: str, stream: Stream, name: str) -> Host:
    """Behind a router of its own, and a tunnel away from the gateway nodes."""
    api, limited = lab.api, {"qos_policy_id": _policy(lab, stream)}
    subnet = add_subnet(lab)
    gateway = {"network_id": public_id} | (limited if stream.on == "gateway" else {})
    router = api.create("router", external_gateway_info=gateway)
    api.act("router", router["id"], "add_router_interface", subnet_id=subnet["id"])
    port = api.create("port", network_id=subnet["network_id"], **(limited if stream.on == "port" else {}))
    if stream.on == "floating IP":
        api.create("floatingip", floating_network_id=public_id, port_id=port["id"], **limited)
    return lab.plug(port["id"], "hv3", name)


def _run(lab: Lab, streams: list[Stream], seconds: int) -> list[float]:
    """All at once, between each stream's guest and the host outside."""
    public_id = add_outside_subnet(lab)["network_id"]
    guests = {
        port: _guest(lab, public_id, each, f"guest{port}") for port, each in enumerate(streams, _FIRST_PORT)
    }
    lab.api.converge()
    for port, guest in guests.items():
        serve_iperf(lab.outside, port)
        if not pings(guest, OUTSIDE):
            raise LabError(f"{guest} does not reach {OUTSIDE}.")
    clients = [
        guest.spawn(
            "iperf3", f"--client={OUTSIDE}", f"--port={port}", f"--time={seconds}", "--json", *each.options
        )
        for each, (port, guest) in zip(streams, guests.items(), strict=True)
    ]
    return [each.rate(_report(each, client, seconds)) for each, client in zip(streams, clients, strict=True)]


def _report(stream: Stream, client: subprocess.Popen[str], seconds: int) -> Resource:
    try:
        output, errors = client.communicate(timeout=2 * seconds + 10)
    except subprocess.TimeoutExpired:
        raise LabError(f"iperf3 did not finish for {stream}.") from None
    report: Resource = json.loads(output) if output else {"error": errors}
    if "error" in report:
        raise LabError(f"iperf3 failed for {stream}: {report['error']}")
    return report


def measure_limits(kbps: int, seconds: int) -> dict[Stream, float]:
    """What gets through each kind of limit."""
    places, directions = ("port", "floating IP", "gateway"), ("egress", "ingress")
    streams = [Stream(*each, kbps) for each in product(places, directions, _TOLERANCES)]
    streams += [Stream("port", each, "UDP", _PACKETS_A_SECOND, counts_packets=True) for each in directions]
    with packet_lab() as lab:
        return dict(zip(streams, _run(lab, streams, seconds), strict=True))
