"""What a compute service does to a node's switch, and what the switch itself says of its flows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from benchmarks.ovsdb import EMPTY, Operation, Ovsdb, add_to, insert, inserted, mapping, rows, wait
from controller.lab.node import INTEGRATION_BRIDGE, UNDERLAY_BRIDGE, Node


class Hypervisor:
    def __init__(self, node: Node) -> None:
        self.name = node.name
        self.ovs = node.ovs
        self._database = self._connect()

    def close(self) -> None:
        self._database.close()

    def plug(self, ports: Sequence[Mapping[str, Any]]) -> None:
        """Add an interface for each port in one transaction, and return when the switch has numbered them."""
        if not ports:
            return
        names = [f"tap{port['id'][:11]}" for port in ports]
        operations: list[Operation] = []
        for index, (name, port) in enumerate(zip(names, ports, strict=True)):
            labels = mapping({"iface-id": port["id"], "attached-mac": port["mac_address"]})
            operations += [
                insert("Interface", f"interface{index}", name=name, type="dummy", external_ids=labels),
                insert("Port", f"port{index}", name=name, interfaces=inserted(f"interface{index}")),
            ]
        added = (f"port{index}" for index in range(len(ports)))
        self._database.transact(*operations, add_to(rows("Bridge", name=INTEGRATION_BRIDGE), "ports", *added))
        self._database.transact(wait(rows("Interface", name=names[-1]), "!=", ofport=EMPTY))

    def bridges(self) -> set[str]:
        """Every bridge but the underlay's."""
        return {row["name"] for row in self._database.select("Bridge", "name")} - {UNDERLAY_BRIDGE}

    def flows(self) -> int:
        counts = " ".join(self.ovs.ofctl("dump-aggregate", bridge) for bridge in self.bridges())
        return sum(map(int, re.findall(r"flow_count=(\d+)", counts)))

    def delete_flows(self) -> None:
        for bridge in self.bridges():
            self.ovs.ofctl("del-flows", bridge)

    def drop_controller(self) -> None:
        """Close the OpenFlow and OVSDB connections, this one's included."""
        self.ovs.appctl("bridge/reconnect")
        self._database.close()
        self.ovs.appctl("ovsdb-server/reconnect", daemon="ovsdb-server")
        self._database = self._connect()

    def _connect(self) -> Ovsdb:
        return Ovsdb(self.ovs.folder / "db.sock", "Open_vSwitch")


def plug_where_bound(ports: Iterable[Mapping[str, Any]], hypervisors: Iterable[Hypervisor]) -> None:
    bound = defaultdict(list)
    for port in ports:
        bound[port["binding:host_id"]].append(port)
    for hypervisor in hypervisors:
        hypervisor.plug(bound[hypervisor.name])
