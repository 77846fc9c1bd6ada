"""Which project a packet-in is charged to, and how many each may cause."""

import time
from collections import Counter
from collections.abc import Callable

from controller.datagrams import source_mac
from controller.model.network import Network
from controller.model.port import Port
from controller.model.router import Router
from controller.model.router_port import Role, role_of
from controller.pipeline.indexes import LIVE_PORTS_BY_KEY, NETWORKS_BY_KEY, PORTS_BY_KEY
from controller.pipeline.packet_ins import PacketIn
from controller.pipeline.program import Index, View

# For a second. The switches' meters bound each port, and a project has hundreds.
PACKET_INS_A_PROJECT = 1000

_PROJECTS_BY_MAC = Index(
    Port,
    lambda port: [] if role_of(port.device_owner) else [(port.network_id, port.mac_address)],
    lambda port: port.project_id,
)


def project_of(view: View, asked: PacketIn) -> str:
    """The sender's. What a stranger sends is charged to the router that it calls, or else to its network."""
    for port_id in view.find(LIVE_PORTS_BY_KEY, asked["source"]):
        if port := view.get(Port, port_id):
            return port.project_id
    network_ids = view.find(NETWORKS_BY_KEY, asked["network"])
    # By now `network` may be the exit's.
    for entry in view.all(PORTS_BY_KEY, asked["target"]) if asked["router"] else ():
        if entry.role is not Role.INTERFACE and (router := view.get(Router, entry.router_id)):
            return router.project_id
        network_ids = [entry.network_id]
    for network_id in network_ids:
        for project_id in view.find(_PROJECTS_BY_MAC, (network_id, source_mac(asked.frame))):
            return project_id
        if network := view.get(Network, network_id):
            return network.project_id
    return ""


class PacketInBudget:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._second = clock, 0
        self._spent: Counter[str] = Counter()

    def admits(self, project_id: str) -> bool:
        if (second := int(self._clock())) != self._second:
            self._second, self._spent = second, Counter()
        self._spent[project_id] += 1
        return self._spent[project_id] <= PACKET_INS_A_PROJECT
