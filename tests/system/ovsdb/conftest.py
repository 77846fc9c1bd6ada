"""A sandbox switch, and NodeDatabases that run on a loop of their own as they do in the server."""

import asyncio
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import pytest
import uvloop

from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from controller.model.node import BridgeMapping, Node
from controller.settings import Settings
from controller.southbound.ovsdb.node_database import NodeDatabase
from controller.southbound.ovsdb.ownership import Claimant


class Watched:
    """A NodeDatabase, and all that it has told its listener."""

    def __init__(self, loop, node, settings):
        self.loop, self.node = loop, node
        self.switch, self.problems, self.interfaces, self.reports = None, (), {}, []
        self.claimant = Claimant(settings.openflow_target, "cloud")
        self.controllers = (settings.openflow_target,)
        self.database = NodeDatabase(node, settings, self)
        loop.call_soon_threadsafe(self.database.start)

    def stirred(self):
        pass

    def reported(self, switch, interfaces, problems):
        self.reports.append((switch, dict(interfaces)))
        self.interfaces = {key: each for key, each in {**self.interfaces, **interfaces}.items() if each}
        self.switch, self.problems = switch, problems
        for bridge in self.database.unmapped:  # they never had a flow
            self.database.release(bridge)

    def call(self, method):
        return asyncio.run_coroutine_threadsafe(getattr(self.database, method)(), self.loop).result(30)

    def update(self, mappings=None, **fields):
        if mappings is not None:
            fields["bridge_mappings"] = bridge_mappings(mappings)
        self.node = replace(self.node, **fields)
        self.loop.call_soon_threadsafe(self.database.update, self.node)

    def ready(self):
        return wait_until(lambda: self.switch, "the switch to be set up")

    def complains(self, words):
        return wait_until(lambda: next((each for each in self.problems if words in each), None), words)

    def plugged(self):
        """What the listener knows once it has been given all that the switch has said."""
        self.call("sync")
        return {each.name: each.port_id for each in self.interfaces.values()}


def bridge_mappings(mappings):
    return tuple(BridgeMapping(*pair) for pair in mappings.items())


@pytest.fixture
def ovs(open_vswitch):
    # Not tmp_path, which can be too long for a socket.
    with tempfile.TemporaryDirectory() as folder, OpenVSwitch(Path(folder)) as switch:
        yield switch


@pytest.fixture
def manage(ovs):
    loop = uvloop.new_event_loop()
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    started = []

    def manage(name="hv1", mappings=None, settings=None, **fields):
        fields = {"id": str(uuid4()), "ovsdb": ovs.ovsdb, "tunnel_ip": "192.0.2.1", **fields}
        node = Node(name=name, bridge_mappings=bridge_mappings(mappings or {}), **fields)
        # Nothing listens on this port, so these switches never reach a controller.
        started.append(Watched(loop, node, Settings(**{"openflow": "127.0.0.1:1", **(settings or {})})))
        return started[-1]

    yield manage
    for watched in started:
        watched.call("close")
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def plug(ovs):
    def plug(*names, bridge="br-int", port_id=None):
        words = []
        for name in names:
            words += ["--", "add-port", bridge, name, "--", "set", "Interface", name, "type=dummy"]
            words.append(f"external_ids:iface-id={port_id or f'port-{name}'}")
        ovs.vsctl(*words)

    return plug
