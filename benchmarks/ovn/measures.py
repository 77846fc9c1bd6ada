"""The figures that Baryon and OVN share, measured on OVN."""

import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle, islice
from statistics import median

from benchmarks.hypervisor import Hypervisor, plug_where_bound
from benchmarks.measures import (
    CENTRAL_CPU,
    COLD,
    COLD_CPU,
    FIRST_RULE_PORT,
    ONE_MORE_RULE,
    SWITCH_CPU,
    Figures,
    PortSteps,
    at_rest,
    confirmation_alone,
    milliseconds,
    port_figures,
    switch_pids,
)
from benchmarks.ovn.deployment import Deployment, Installation, deployed
from benchmarks.ovn.northbound import Network, Northbound
from benchmarks.ovsdb import EMPTY, Operation, Ovsdb, rows, wait, wait_for_none
from benchmarks.usage import cpu_seconds
from benchmarks.workload import Size
from controller.lab.api import Resource
from controller.lab.waiting import wait_until


def measure_ovn(installation: Installation, size: Size, samples: int, idle: float) -> Figures:
    with deployed(installation, size.nodes) as deployment, ExitStack() as connections:
        cloud = _Cloud(deployment, connections)
        figures = cloud.cold_start(cloud.store(size))
        figures |= at_rest(cloud.hypervisors, deployment.central.pids(), deployment.agent_pids(), idle)
        figures |= cloud.one_more_port(samples) | cloud.one_more_rule(samples)
        return figures | confirmation_alone(cloud.confirm, samples)


class _Cloud:
    def __init__(self, deployment: Deployment, connections: ExitStack) -> None:
        self._deployment, self._connections = deployment, connections
        self._rows = Northbound([node.name for node in deployment.nodes if node.gateway])
        self._sequence = 0
        self.hypervisors = [connections.enter_context(closing(Hypervisor(n))) for n in deployment.nodes]
        self._connect()
        wait_until(self._has_every_node, "every ovn-controller to register")
        self._chassis = {row["name"]: row["_uuid"] for row in self._south.select("Chassis", "name", "_uuid")}

    def store(self, size: Size) -> list[Resource]:
        """Returns the ports, which are not plugged."""
        ports, turns = [], cycle(self.hypervisors)
        self._north.transact(*self._rows.foundation())
        for tenant, cidr, count in size.networks():
            if tenant == len(self._rows.groups):
                self._north.transact(*self._rows.tenant(tenant))
            operations = self._rows.network(tenant, cidr)
            for hypervisor in islice(turns, count):
                port, more = self._rows.port(self._rows.networks[-1], hypervisor.name)
                ports.append(port)
                operations += more
            self._north.transact(*operations)
        self.confirm()
        self._south.transact(wait_for_none(rows("Port_Binding", type="chassisredirect", chassis=EMPTY)))
        self.confirm()
        return ports

    def cold_start(self, ports: list[Resource]) -> Figures:
        self._deployment.kill()
        plug_where_bound(ports, self.hypervisors)
        for hypervisor in self.hypervisors:
            hypervisor.delete_flows()
        switches = switch_pids(self.hypervisors)
        switches_before = cpu_seconds(switches)

        start = time.perf_counter()
        self._deployment.start()
        self._connect()
        self._south.transact(wait_for_none(rows("Port_Binding", type="", chassis=EMPTY)))
        self.confirm()
        self._north.transact(wait(rows("Logical_Switch_Port", type=""), "==", up=True))
        took = time.perf_counter() - start
        central = cpu_seconds(self._deployment.central.pids())
        return {
            COLD: took,
            COLD_CPU: central + cpu_seconds(self._deployment.agent_pids()),
            CENTRAL_CPU: central,
            SWITCH_CPU: cpu_seconds(switches) - switches_before,
        }

    def one_more_port(self, samples: int) -> Figures:
        places = islice(zip(cycle(self._rows.networks), cycle(self.hypervisors)), samples)
        return port_figures([self._add_port(network, hypervisor) for network, hypervisor in places])

    def one_more_rule(self, samples: int) -> Figures:
        self.confirm()
        places = islice(enumerate(cycle(self._rows.groups), FIRST_RULE_PORT), samples)
        rules = (self._rows.tcp_rule(group, port) for port, group in places)
        return {ONE_MORE_RULE: median(milliseconds(partial(self.confirm, *rule)) for rule in rules)}

    def confirm(self, *change: Operation) -> None:
        """What `ovn-nbctl --wait=hv` does."""
        self._sequence += 1
        self._north.transact(*change, {"op": "update", "row": {"nb_cfg": self._sequence}} | rows("NB_Global"))
        self._north.transact(wait(rows("NB_Global"), "==", hv_cfg=self._sequence))

    def _add_port(self, network: Network, hypervisor: Hypervisor) -> PortSteps:
        port, operations = self._rows.port(network, hypervisor.name)

        def await_life() -> None:
            # Asked before the port is claimed, other nodes would confirm without a flow that leads to it.
            binding = rows("Port_Binding", logical_port=port["id"])
            self._south.transact(wait(binding, "==", chassis=self._chassis[hypervisor.name]))
            self.confirm()
            self._north.transact(wait(rows("Logical_Switch_Port", name=port["id"]), "==", up=True))

        self.confirm()  # the last port's coming up made more flows, which are not this one's cost
        created = milliseconds(lambda: self._north.transact(*operations))
        return created, milliseconds(lambda: hypervisor.plug([port])), milliseconds(await_life)

    def _connect(self) -> None:
        keep, deployment = self._connections.enter_context, self._deployment
        self._north = keep(closing(Ovsdb(deployment.north, "OVN_Northbound")))
        self._south = keep(closing(Ovsdb(deployment.south, "OVN_Southbound")))

    def _has_every_node(self) -> bool:
        registered = len(self._south.select("Chassis_Private", "name")) == len(self.hypervisors)
        return registered and bool(self._north.select("NB_Global", "nb_cfg"))
