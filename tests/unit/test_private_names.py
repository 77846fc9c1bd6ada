"""The private names of libraries that Baryon relies on. Overriding one that has gone fails silently."""

import inspect
import re

import pytest
from os_ken.services.protocols.bgp.peer import Peer

from baryon_plugins.bgp.peer import ExportOnlyPeer
from controller.southbound.ovsdb.draft import idl  # through the package, which keeps eventlet out

OVERRIDDEN = [name for name, each in vars(ExportOnlyPeer).items() if inspect.isfunction(each)]


@pytest.mark.parametrize("name", [*OVERRIDDEN, "_construct_update", "_protocol"])
def test_os_kens_peer_still_uses(name):
    assert f"self.{name}" in inspect.getsource(Peer)


@pytest.mark.parametrize(("owner", "name"), [(idl.Idl, "_session"), (idl.Row, "_data")])
def test_ovs_still_uses(owner, name):
    assert re.search(rf"self\.{name}\b", inspect.getsource(owner))
