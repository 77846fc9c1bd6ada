"""Real packets between two guests on two nodes: through Baryon's flows, and through a bare tunnel."""

import json
import socket
import struct
import time
from statistics import median

from benchmarks.measures import Figures
from benchmarks.packets import add_subnet, packet_lab, serve_iperf
from controller.lab.host import Host, Machine
from controller.lab.node import Node
from controller.lab.openvswitch import Datapath
from controller.lab.ping import pings
from controller.lab.waiting import PATIENCE, wait_until
from controller.lab.wires import add_address, add_cable

_CLIENT, _SERVER = "10.0.0.5", "10.0.0.6"
_BARE_BRIDGE = "br-bare"
# The highest, which no network of this lab gets.
_BARE_KEY = 2**24 - 1
_FIRST_CONNECTIONS = 20
_THROUGHPUT_RUNS = 3
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)
_AN_HOUR_IN_MS = 3_600_000


def measure_dataplane(datapath: Datapath, seconds: int, connections: int) -> dict[str, Figures]:
    with packet_lab(2, datapath) as lab:
        near, far = nodes = list(lab.nodes.values())
        for node in nodes:
            # Flows that aged out during the count would hide others that came.
            node.ovs.vsctl("set", "Open_vSwitch", ".", f"other_config:max-idle={_AN_HOUR_IN_MS}")
        network = lab.api.get("network", add_subnet(lab)["network_id"])
        guests: list[Host] = []
        bare: list[Host] = []
        for node, peer, address in ((near, far, _CLIENT), (far, near, _SERVER)):
            port = lab.api.create("port", network_id=network["id"], fixed_ips=[{"ip_address": address}])
            guests.append(lab.plug(port["id"], node.name, f"guest-{node.name}"))
            bare.append(_bare_guest(node, peer, address, network["mtu"]))
        lab.api.converge()
        return {
            name: _connections(client, server, nodes, connections) | _throughput(client, server, seconds)
            for name, (client, server) in {"Baryon": guests, "bare tunnel": bare}.items()
        }


def _bare_guest(node: Node, peer: Node, address: str, mtu: int) -> Machine:
    """On a learning bridge of the same switch, whose only other port is a VXLAN tunnel."""
    guest = Machine(node.site, node.plan, f"bare-{node.name}")
    guest.create()
    add_cable(guest.netns, "eth0", node.netns, "tap-bare", f"mtu {mtu}")
    guest.netns.ip(add_address(f"{address}/24", "eth0"))
    node.netns.ip(f"link set dev tap-bare mtu {mtu} up")
    node.ovs.add_bridge(_BARE_BRIDGE)
    node.ovs.vsctl("add-port", _BARE_BRIDGE, "tap-bare")
    tunnel = ("type=vxlan", f"options:remote_ip={peer.tunnel_ip}", f"options:key={_BARE_KEY}")
    node.ovs.vsctl("add-port", _BARE_BRIDGE, "vxlan-bare", "--", "set", "Interface", "vxlan-bare", *tunnel)
    return guest


def _connections(client: Host, server: Host, nodes: list[Node], count: int) -> Figures:
    def connect(times: int) -> None:
        with client.entered():
            for _ in range(times):
                with socket.create_connection(listener.getsockname(), PATIENCE) as connection:
                    # So that no port stays taken in TIME_WAIT.
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)
                    accepted, _ = listener.accept()
                accepted.close()

    def datapath_flows() -> int:
        # Hosts' IPv6 announcements add flows as time passes, whatever the connections do.
        flows = (flow for node in nodes for flow in node.ovs.appctl("dpctl/dump-flows").splitlines())
        return sum("eth_type(0x0800)" in flow for flow in flows)

    wait_until(lambda: pings(client, _SERVER), f"{client.name} to reach {server.name}")
    for node in nodes:
        node.ovs.appctl("revalidator/purge")
    with server.entered():
        listener = socket.create_server((_SERVER, 0))
    with listener:
        listener.settimeout(PATIENCE)
        connect(_FIRST_CONNECTIONS)
        before, start = datapath_flows(), time.perf_counter()
        connect(count)
        rate = count / (time.perf_counter() - start)
    return {
        "new connections (a second)": rate,
        f"IPv4 datapath flows after {_FIRST_CONNECTIONS} connections": before,
        f"IPv4 datapath flows after {count} more": datapath_flows(),
    }


def _throughput(client: Host, server: Host, seconds: int) -> Figures:
    def megabits(port: int) -> float:
        serve_iperf(server, port)
        report = client.run("iperf3", "--json", f"--client={_SERVER}", f"--port={port}", f"--time={seconds}")
        return float(json.loads(report.stdout)["end"]["sum_received"]["bits_per_second"]) / 1e6

    return {"TCP throughput, median (Mbit/s)": median(megabits(5201 + n) for n in range(_THROUGHPUT_RUNS))}
