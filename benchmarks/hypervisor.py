"""What a compute service does to a node's switch, over a connection that it keeps."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ovs import jsonrpc, stream

from controller.lab.errors import LabError
from controller.lab.node import INTEGRATION_BRIDGE, UNDERLAY_BRIDGE, Node
from controller.lab.waiting import PATIENCE


class Hypervisor:
    def __init__(self, node: Node) -> None:
        self.name = node.name
        self._ovs = node.ovs
        address = f"unix:{node.ovs.folder}/db.sock"  # over TCP the server would drop it for being idle
        error, opened = stream.Stream.open_block(stream.Stream.open(address))
        if error:
            raise LabError(f"{node.name}: cannot connect to {address}.")
        self._rpc = jsonrpc.Connection(opened)

    def close(self) -> None:
        self._rpc.close()

    def plug(self, ports: Sequence[Mapping[str, Any]]) -> None:
        """Add an interface for each port in one transaction, and return when the switch has numbered them."""
        names = [f"tap{port['id'][:11]}" for port in ports]
        operations: list[dict[str, Any]] = []
        for index, (name, port) in enumerate(zip(names, ports, strict=True)):
            labels = ["map", [["iface-id", port["id"]], ["attached-mac", port["mac_address"]]]]
            interface = {"name": name, "type": "dummy", "external_ids": labels}
            row = {"name": name, "interfaces": ["named-uuid", f"interface{index}"]}
            operations.append(_insert("Interface", f"interface{index}", interface))
            operations.append(_insert("Port", f"port{index}", row))
        added = ["set", [["named-uuid", f"port{index}"] for index in range(len(ports))]]
        mutation = {"op": "mutate", "mutations": [["ports", "insert", added]]}
        self._transact(*operations, mutation | _row_named("Bridge", INTEGRATION_BRIDGE))
        numbered = {"columns": ["ofport"], "until": "!=", "rows": [{"ofport": ["set", []]}]}
        wait = {"op": "wait", "timeout": int(PATIENCE * 1000), **numbered}
        self._transact(wait | _row_named("Interface", names[-1]))

    def flows(self) -> int:
        """What the switch itself counts, on every bridge but the underlay's."""
        bridges = set(self._ovs.vsctl("list-br").split()) - {UNDERLAY_BRIDGE}
        counts = " ".join(self._ovs.ofctl("dump-aggregate", bridge) for bridge in bridges)
        return sum(map(int, re.findall(r"flow_count=(\d+)", counts)))

    def _transact(self, *operations: dict[str, Any]) -> None:
        request = jsonrpc.Message.create_request("transact", ["Open_vSwitch", *operations])
        error, reply = self._rpc.transact_block(request)
        failure = error or reply.error or [each for each in reply.result if each and "error" in each]
        if failure:
            raise LabError(f"{self.name}: its Open vSwitch database refused a plug: {failure}")


def _insert(table: str, label: str, row: dict[str, Any]) -> dict[str, Any]:
    return {"op": "insert", "table": table, "uuid-name": label, "row": row}


def _row_named(table: str, name: str) -> dict[str, Any]:
    return {"table": table, "where": [["name", "==", name]]}
