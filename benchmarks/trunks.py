"""One trunk with many subports, all on its parent's network, where each flood must reach them all."""

import re
from collections.abc import Callable
from functools import partial
from statistics import median

from benchmarks.hypervisor import Hypervisor
from benchmarks.measures import Figures, milliseconds
from benchmarks.usage import cpu_seconds
from benchmarks.workload import add_group, add_network, create_all, empty_cloud, port_fields, tcp_rule
from controller.lab.errors import LabError
from controller.lab.frames import BROADCAST, datagram
from controller.lab.waiting import wait_until

_SAMPLES = 5


def measure_trunk(size: int, _nodes: int) -> Figures:
    with empty_cloud(2) as cloud:
        api, (here, there) = cloud.api, cloud.hypervisors
        add_group(cloud, "tenant", admits_itself=False)
        api.create("security_group_rule", **tcp_rule(cloud.groups["tenant"], 9) | {"protocol": "udp"})
        network = add_network(cloud, "tenant", "10.0.0.0/16")
        parent = api.create("port", **port_fields(cloud, network, here.name))
        ports = create_all(cloud, "port", [port_fields(cloud, network, "")] * (size + _SAMPLES))
        subports = [
            {"port_id": port["id"], "segmentation_type": "vlan", "segmentation_id": vlan}
            for vlan, port in enumerate(ports, 1)
        ]
        trunk = api.call("POST", "/v2.0/trunks", {"trunk": {"port_id": parent["id"]}})["trunk"]
        for each in (here, there):
            each.plug([parent])
        cloud.converge()

        def confirmed(change: Callable[[], object]) -> tuple[float, float]:
            """Milliseconds, and the controller's CPU seconds."""
            before = cpu_seconds(cloud.pids)
            took = milliseconds(change) + milliseconds(cloud.converge)
            return took, cpu_seconds(cloud.pids) - before

        def add(start: int, end: int) -> None:
            api.call("PUT", f"/v2.0/trunks/{trunk['id']}/add_subports", {"sub_ports": subports[start:end]})

        def require_flood(node: Hypervisor) -> None:
            if len(api.list("port", device_id=trunk["id"], status="ACTIVE", fields="id")) != len(ports):
                raise LabError("The switches have confirmed, but not every subport is ACTIVE.")
            tap, sender = (
                f"tap{parent['id'][:11]}",
                (parent["mac_address"], parent["fixed_ips"][0]["ip_address"]),
            )
            frame = datagram(sender, (BROADCAST, "255.255.255.255"), b"")
            node.ovs.appctl("netdev-dummy/receive", tap, frame.hex())
            copies = re.compile(rf"tx pkts={len(ports)},")
            wait_until(
                lambda: copies.search(node.ovs.ofctl("dump-ports", "br-int", tap)), "a copy for each subport"
            )

        flows = here.flows()
        adding, flows = confirmed(partial(add, 0, size)), here.flows() - flows
        singly = [confirmed(partial(add, n, n + 1)) for n in range(size, len(ports))]
        require_flood(here)
        moving = confirmed(lambda: api.update("port", parent["id"], **{"binding:host_id": there.name}))
        require_flood(there)
        return {
            "add all, until confirmed (ms)": adding[0],
            "add all, controller's CPU (s)": adding[1],
            "flows that they add": flows,
            "one more subport (ms)": median(took for took, _ in singly),
            "one more subport, controller's CPU (s)": median(cpu for _, cpu in singly),
            "move to another node (ms)": moving[0],
            "move, controller's CPU (s)": moving[1],
        }
