"""The private names of libraries that Baryon relies on. Overriding one that has gone fails silently."""

import inspect
import re

import pytest

from controller.southbound.ovsdb.draft import idl  # through the package, which keeps eventlet out


@pytest.mark.parametrize(("owner", "name"), [(idl.Idl, "_session"), (idl.Row, "_data")])
def test_ovs_still_uses(owner, name):
    assert re.search(rf"self\.{name}\b", inspect.getsource(owner))
