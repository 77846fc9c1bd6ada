"""Which tests `./run check` runs: those that do not ask for the fixture `open_vswitch`, themselves or through
another fixture. Such a test fails if it runs a program of Open vSwitch, also under `./run test`."""

import os
import shlex
import shutil
import tempfile
from functools import partial
from itertools import compress, cycle
from pathlib import Path

import pytest

PROGRAMS = ("ovsdb-tool", "ovsdb-server", "ovsdb-client", "ovs-vswitchd", "ovs-vsctl", "ovs-ofctl")
ADVICE = "Give the test, or the fixture that starts the switch, the fixture `open_vswitch`."
STAND_INS = pytest.StashKey[Path]()


@pytest.fixture(scope="session")
def open_vswitch():
    """Lets a test run Open vSwitch."""


@pytest.fixture(scope="session")
def root(open_vswitch):
    if os.geteuid() != 0:
        pytest.skip("real packets need root")


@pytest.fixture
def thinned(pytestconfig):
    """Gives all of a sweep's cases, or with --thin every fourth. Each call goes on where the last ended."""
    kept = cycle([True, False, False, False] if pytestconfig.getoption("thin") else [True])
    return lambda cases: list(compress(cases, kept))


def pytest_addoption(parser):
    parser.addoption("--no-switch", action="store_true", help="only the tests that need no switch, nor root")
    parser.addoption("--thin", action="store_true", help="exhaustive sweeps try every fourth case")


def pytest_configure(config):
    """A stand-in refuses, and leaves word in case its caller hides the failure."""
    folder = config.stash[STAND_INS] = Path(tempfile.mkdtemp(prefix="baryon-no-switch-"))
    config.add_cleanup(partial(shutil.rmtree, folder))
    called = shlex.quote(str(folder / "called"))
    for program in PROGRAMS:
        script = f"#!/bin/sh\necho {program} >>{called}\necho {shlex.quote(ADVICE)} >&2\nexit 1\n"
        (folder / program).write_text(script)
        (folder / program).chmod(0o755)


def _has_a_switch(item):
    return "open_vswitch" in item.fixturenames


def pytest_collection_modifyitems(config, items):
    def is_left_out(item):
        repeats = config.getoption("thin") and item.get_closest_marker("repeat")
        return repeats or (config.getoption("no_switch") and _has_a_switch(item))

    config.hook.pytest_deselected(items=list(filter(is_left_out, items)))
    items[:] = [item for item in items if not is_left_out(item)]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """Not around the teardown, in which the last test of all stops the shared labs."""
    if _has_a_switch(item):
        return (yield)
    folder = item.config.stash[STAND_INS]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(folder), prepend=os.pathsep)
        try:
            return (yield)
        finally:
            if (called := folder / "called").exists():
                program = called.read_text().split()[0]
                called.unlink()
                pytest.fail(f"This test ran {program}. {ADVICE}", pytrace=False)


pytest_runtest_call = pytest_runtest_setup
