"""A rig with the API and a planner, and no engine or switch. It is quick, and needs no root."""

import asyncio
import itertools

from controller.debug.names import Names
from controller.debug.trace.sources import PlannedFlows
from controller.debug.trace.tracer import trace
from controller.model.node import Node
from controller.model.reports import Interface, Patch, Switch, TunnelPort
from controller.model.shim import ShimSettings
from controller.planner.planner import Planner
from tests.support.features import PLUGINS
from tests.support.recompute import work
from tests.support.rig import Rig

SHIM_SETTINGS = ShimSettings(metadata_address="192.0.2.254", dns_domain="example.test", lease_seconds=600)


def switch_of(node):
    """What the node's database would report once its bridges are set up."""
    kinds = ("vxlan", "gre", "geneve")
    return Switch(
        id=node.id,
        tunnel_patch=_patch("br-tun", 1),
        tunnel_ports=tuple(
            TunnelPort(network_type=each, name=each, ofport=2 + n) for n, each in enumerate(kinds)
        ),
        marking_ports=tuple(
            TunnelPort(network_type=each, name=f"{each}-m", ofport=5 + n) for n, each in enumerate(kinds)
        ),
        provider_patches=tuple(
            (each.physical_network, _patch(each.bridge, 2 + n)) for n, each in enumerate(node.bridge_mappings)
        ),
        capabilities=frozenset({"nd_ext"}),
        datapath_type="netdev",
    )


def _patch(bridge, ofport):
    return Patch(
        bridge=bridge,
        integration_name=f"to-{bridge}",
        integration_ofport=ofport,
        far_name="to-int",
        far_ofport=1,
    )


def difference(before, after):
    return dict.fromkeys(before.keys() - after.keys()) | {
        key: record for key, record in after.items() if before.get(key) != record
    }


class PlannedRig(Rig):
    def __enter__(self):
        self._planner, self._planned = Planner(PLUGINS.functions), ({}, {})
        self._told, self._ofports = {(ShimSettings, SHIM_SETTINGS.id): SHIM_SETTINGS}, itertools.count(10)
        self._plugs = {}
        self.callback(self.store.close)
        self.store.migrate()
        self._start_loop()
        self._start_api()
        for name in self.switches:
            self.register(name)
        return self

    def state(self):
        """What is stored, and what the nodes would report."""
        stored, reports = self.store.snapshot().records, dict(self._told)
        for node in (record for (model, _), record in stored.items() if model is Node):
            reports[Switch, node.id] = switch_of(node)
            for name, (on, port_id) in self.plugged.items():
                if on == node.name:
                    id_ = f"{node.id}/{name}"
                    reports[Interface, id_] = Interface(
                        id=id_, node_id=node.id, name=name, port_id=port_id, ofport=self._plugs[name]
                    )
        return stored, reports

    def apply(self, planner):
        """Give a fork of `planner`, or itself, all that has happened since that was last asked for."""
        state = self.state()
        stored, reports = map(difference, self._planned, state)
        work(planner.load(stored), planner.tell(reports), planner.settle())
        return state

    @property
    def planner(self):
        self._planned = self.apply(self._planner)
        return self._planner

    def trace(self, source, target, traffic="icmp", planner=None, reader=(), verbose=False):
        flows = PlannedFlows(planner or self.planner, PLUGINS, self.settings)
        return asyncio.run(
            trace(
                flows,
                Names(flows.view, flows.plugins.registry, *reader),
                source,
                target,
                traffic,
                68,
                verbose,
            )
        )

    def converge(self, all_nodes=True):
        """Planning waits until `planner` is asked for."""

    def tell(self, news):
        self._told |= news

    def plug(self, port, on, name=None):
        name = name or next(self._names)
        self.plugged[name], self._plugs[name] = (on, port["id"]), next(self._ofports)
        return name

    def unplug(self, name):
        del self.plugged[name]
