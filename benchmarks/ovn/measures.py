"""The figures that Baryon and OVN share, measured on OVN."""

import time
from contextlib import ExitStack, closing
from functools import partial
from itertools import cycle, islice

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
    after_quiet,
    at_rest,
    confirmation_alone,
    milliseconds,
    over_runs,
    over_samples,
    port_figures,
    switch_pids,
)
from benchmarks.ovn.deployment import Deployment, Installation, deployed
from benchmarks.ovn.northbound import Network, Northbound
from benchmarks.ovsdb import EMPTY, Operation, Ovsdb, rows, wait, wait_for_none
from benchmarks.tenants import PORTS_A_FLOATING_IP, Size
from benchmarks.usage import await_quiet, cpu_seconds
from controller.lab.api import Resource
from controller.lab.waiting import wait_until


def measure_ovn(installation: Installation, size: Size, samples: int, idle: float, runs: int) -> Figures:
    with deployed(installation, size.nodes) as deployment, ExitStack() as connections:
        cloud = _Cloud(deployment, connections)
        figures = cloud.cold_starts(cloud.store(size), runs)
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
        ports: list[Resource] = []
        self._north.transact(*self._rows.foundation())
        for number, tenant in enumerate(size.tenants()):
            self._north.transact(*self._rows.tenant(number))
            for cidr, places in tenant.networks.items():
                options, *_ = self._north.transact(*self._rows.network(number, cidr))
                network, operations = self._rows.networks[-1], []
                network.dhcp_options = options["uuid"]
                for place in places:
                    port, more = self._rows.port(network, self.hypervisors[place].name)
                    operations += more
                    if len(ports) % PORTS_A_FLOATING_IP == 0:
                        operations += self._rows.floating_ip(network, port)
                    ports.append(port)
                self._north.transact(*operations)
        self.confirm()
        self._south.transact(wait_for_none(rows("Port_Binding", type="chassisredirect", chassis=EMPTY)))
        self.confirm()
        return ports

    def cold_starts(self, ports: list[Resource], runs: int) -> Figures:
        self._deployment.kill()
        plug_where_bound(ports, self.hypervisors)
        stored = {file: file.read_bytes() for file in self._deployment.central.path.glob("*.db")}
        results = []
        for _ in range(runs):
            self._deployment.kill()
            for file, content in stored.items():
                file.write_bytes(content)
            results.append(self._cold_start())
        return over_runs(results)

    @property
    def _pids(self) -> list[int]:
        return self._deployment.central.pids() + self._deployment.agent_pids()

    def _cold_start(self) -> Figures:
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
        """Every node works out the drop group's flows anew when it gains a port, so that is also left out."""
        places = list(islice(zip(cycle(self._rows.networks), cycle(self.hypervisors)), samples))
        figures = port_figures([self._add_port(*place, drops=True) for place in places])
        times = [sum(self._add_port(*place, drops=False)) for place in places]
        return figures | over_samples("one more port outside the drop group, median (ms)", times)

    def one_more_rule(self, samples: int) -> Figures:
        self.confirm()
        places = islice(enumerate(cycle(self._rows.groups), FIRST_RULE_PORT), samples)
        rules = (self._rows.tcp_rule(group, port) for port, group in places)
        pids = self._pids
        return over_samples(
            ONE_MORE_RULE, [after_quiet(pids, partial(self.confirm, *each)) for each in rules]
        )

    def confirm(self, *change: Operation) -> None:
        """What `ovn-nbctl --wait=hv` does."""
        self._sequence += 1
        self._north.transact(*change, {"op": "update", "row": {"nb_cfg": self._sequence}} | rows("NB_Global"))
        self._north.transact(wait(rows("NB_Global"), "==", hv_cfg=self._sequence))

    def _add_port(self, network: Network, hypervisor: Hypervisor, drops: bool) -> PortSteps:
        port, operations = self._rows.port(network, hypervisor.name, drops)

        def await_life() -> None:
            # Asked before the port is claimed, other nodes would confirm without a flow that leads to it.
            binding = rows("Port_Binding", logical_port=port["id"])
            self._south.transact(wait(binding, "==", chassis=self._chassis[hypervisor.name]))
            self.confirm()
            self._north.transact(wait(rows("Logical_Switch_Port", name=port["id"]), "==", up=True))

        await_quiet(self._pids)
        created = milliseconds(lambda: self._north.transact(*operations))
        return created, milliseconds(lambda: hypervisor.plug([port])), milliseconds(await_life)

    def _connect(self) -> None:
        keep, deployment = self._connections.enter_context, self._deployment
        self._north = keep(closing(Ovsdb(deployment.north, "OVN_Northbound")))
        self._south = keep(closing(Ovsdb(deployment.south, "OVN_Southbound")))

    def _has_every_node(self) -> bool:
        registered = len(self._south.select("Chassis_Private", "name")) == len(self.hypervisors)
        return registered and bool(self._north.select("NB_Global", "nb_cfg"))
