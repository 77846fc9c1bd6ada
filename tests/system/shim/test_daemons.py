"""A daemon is found by its name."""

import json
import os
import tempfile
from pathlib import Path

from baryon.v1.shim_pb2 import ShimNamespace, ShimReport, ShimUpdate
from controller.lab.namespace import Namespace as SealedNamespace
from node_shim import keeper
from node_shim.daemon import Daemon, read, write
from node_shim.service import Service
from node_shim.settings import load_settings


class Echo(Service):
    def __init__(self, namespace, settings):
        self.daemon, self._said = Daemon(namespace.folder / "echo"), namespace.folder / "said"

    def apply(self, wanted, guests):
        write(self._said, json.loads(wanted.daemons["echo"])["say"])

    def statuses(self):
        yield ShimReport.Status(section="echo", status=read(self._said))


def test_a_named_daemon_reports_and_an_unknown_one_is_a_problem(root, monkeypatch):
    monkeypatch.setitem(keeper._MODULES, "echo", [Echo])
    spaces = [
        ShimNamespace(
            id=name, interface=name, mac="02:00:00:00:01:00", mtu=1400, daemons={name: '{"say": "UP"}'}
        )
        for name in ("echo", "other")
    ]
    node = SealedNamespace(f"baryon-test-{os.getpid()}")
    node.create()
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, node.entered():
        shim = keeper.Keeper(load_settings(None, node="hv1", controllers=["127.0.0.1:1"], state=Path(folder)))
        try:
            shim._take(keeper.Feed(), ShimUpdate(serial=1, namespaces=spaces))
            for space in spaces:
                shim._keep(space.id)
            known, unknown = (shim._state(space.id) for space in spaces)

            assert (known.problem, [row.status for row in known.statuses]) == ("", ["UP"])
            assert unknown.problem == "it cannot run other. Upgrade baryon-shim."
        finally:
            for space in spaces:
                keeper.Namespace(Path(folder, "namespaces", space.id)).remove()
            node.delete()
