"""The engine in this process, on sandbox switches, so that a test can look inside both."""

import asyncio
import itertools
import socket
import threading
from contextlib import ExitStack, asynccontextmanager, closing, suppress
from dataclasses import replace

import uvicorn
import uvloop

from controller.api.rest.app import KEEP_ALIVE_SECONDS, create_app
from controller.engine.engine import Engine
from controller.lab.loopback import spare_port
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import PATIENCE, wait_until
from controller.plugin import Plugins
from controller.settings import Settings
from controller.southbound.openflow import cookies, messages
from controller.southbound.openflow.bridge import BridgeLink
from controller.southbound.openflow.connection import Connection
from controller.store.store import Store
from tests.support.client import Client
from tests.support.features import PLUGINS
from tests.support.schema import sqlite_in

PROVIDER_BRIDGES = {"public": "br-ex", "physnet1": "br-vlan"}
BRIDGES = ("br-int", "br-tun", *PROVIDER_BRIDGES.values())


@asynccontextmanager
async def link_to(switch, bridge):
    """A connection of the test's own, as ovs-ofctl would make."""
    with closing(await Connection.to_socket(switch.folder / f"{bridge}.mgmt", PATIENCE)) as connection:
        yield BridgeLink(connection, "", bridge)


async def dump(link):
    return {
        flow.key: (flow.cookie, flow.instructions)
        for flow in messages.dumped_flows(await link.dump(only_ours=False))
        if flow.cookie & cookies.MARK_MASK != cookies.LEARNED
    }


class Rig(ExitStack):
    """The API stays up while the engine is stopped, as another controller's would."""

    def __init__(self, folder, nodes=2, journal_length=5000, plugins=(), **settings):
        super().__init__()
        self.switches = {f"hv{n + 1}": OpenVSwitch(folder / f"hv{n + 1}") for n in range(nodes)}
        # The features' other workers need shims or daemons.
        own = (replace(each, workers=[one for one in each.workers if one.answers]) for each in PLUGINS.all)
        self.nodes, self.plugins = {}, Plugins([*own, *plugins])
        # Each interface's node and port id, by its name.
        self.plugged = {}
        self._names = (f"tap{number}" for number in itertools.count(1))
        self.settings = Settings(
            database=sqlite_in(folder),
            openflow=f"127.0.0.1:{spare_port()}",
            vlan_ranges="physnet1:100:199",
            **{"node_timeout": PATIENCE} | settings,
        )
        self.store = Store(self.settings.database, journal_length=journal_length)

    def __enter__(self):
        try:
            self.callback(self.store.close)
            self.store.migrate()
            self._start_loop()
            self._start_api()
            self.start_engine()
            self.callback(self.stop_engine)
            for name, switch in self.switches.items():
                self.enter_context(switch)
                for bridge in PROVIDER_BRIDGES.values():
                    switch.add_bridge(bridge)
                self.register(name)
            self.converge()
            self.callback(self.stop_engine)  # before the switches go, which it would complain of
        except BaseException:
            self.close()
            raise
        return self

    # The controller

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(2 * PATIENCE)

    def between_passes(self, function):
        async def call():
            await self.engine.plan_loop.progress.between_passes()
            return function()

        return self.run(call())

    def tell(self, news):
        self.between_passes(lambda: self.engine.plan_loop.tell(news))

    def start_engine(self):
        async def start():
            self.engine = Engine(self.settings, self.store, self.plugins)
            await self.engine.listen()
            self._running = asyncio.create_task(self.engine.run())

        self.run(start())

    def stop_engine(self):
        async def stop():
            self._running.cancel()
            await asyncio.wait([self._running])
            if not self._running.cancelled():
                self._running.result()

        self.run(stop())

    @property
    def planner(self):
        return self.engine.plan_loop.planner

    def converge(self, all_nodes=True):
        async def wait():
            waiting = asyncio.create_task(self.engine.converged(PATIENCE, all_nodes))
            await asyncio.wait([waiting, self._running], return_when=asyncio.FIRST_COMPLETED)
            return (self._running if self._running.done() else waiting).result()

        outcome = self.run(wait())
        assert outcome.converged, outcome

    # Resources

    def register(self, name):
        number = int(name.removeprefix("hv"))
        mappings = [{"physical_network": wire, "bridge": bridge} for wire, bridge in PROVIDER_BRIDGES.items()]
        ovsdb = self.switches[name].ovsdb
        self.nodes[name] = self.api.node(
            name, number, ovsdb=ovsdb, gateway=number <= 2, bridge_mappings=mappings
        )

    def network(self, *cidrs, type="vxlan", physnet=None, segment=None, **fields):
        provider = {"network_type": type, "physical_network": physnet, "segmentation_id": segment}
        fields |= {f"provider:{name}": value for name, value in provider.items() if value}
        network = self.api.create("network", **fields)
        for cidr in cidrs:
            self.api.subnet(cidr, network, project_id=network["project_id"])
        return self.api.show("network", network)

    def port(self, network, on="", **fields):
        defaults = {"network_id": network["id"], "project_id": network["project_id"], "binding:host_id": on}
        return self.api.create("port", **defaults | fields)

    def guest(self, network, on="hv1", **fields):
        port = self.port(network, on, **fields)
        self.plug(port, on)
        return port

    def status(self, resource, kind="port"):
        return self.api.show(kind, resource)["status"]

    # Switches

    def plug(self, port, on, name=None):
        name = name or next(self._names)
        label = f"external_ids:iface-id={port['id']}"
        self.switches[on].vsctl(
            "add-port", "br-int", name, "--", "set", "Interface", name, "type=dummy", label
        )
        self.plugged[name] = on, port["id"]
        return name

    def unplug(self, name):
        self.switches[self.plugged.pop(name)[0]].delete_port(name)

    def held(self, node, bridge="br-int"):
        """Each flow's cookie and instructions by its key, as bytes, and the bridge's meters."""

        async def read():
            # The switch hangs up if our hello takes over a second, as it can on a loaded machine.
            with suppress(ConnectionError):
                async with link_to(self.switches[node], bridge) as link:
                    return await dump(link), set((await link.meters()).values())

        return wait_until(lambda: self.run(read()), f"{node} to show {bridge}")

    def _start_loop(self):
        self._loop = uvloop.new_event_loop()
        thread = threading.Thread(target=self._loop.run_forever)
        thread.start()
        self.callback(self._loop.close)
        self.callback(thread.join)
        self.callback(self._loop.call_soon_threadsafe, self._loop.stop)

    def _start_api(self):
        app = create_app(self.settings, self.store, PLUGINS)
        config = uvicorn.Config(
            app, lifespan="off", log_config=None, access_log=False, timeout_keep_alive=KEEP_ALIVE_SECONDS
        )
        server = uvicorn.Server(config)
        listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        serving = asyncio.run_coroutine_threadsafe(server.serve([listener]), self._loop)
        self.callback(serving.result, PATIENCE)
        self.callback(setattr, server, "should_exit", True)
        self.api = self.enter_context(Client(base_url=url, timeout=PATIENCE, trust_env=False, verify=False))
