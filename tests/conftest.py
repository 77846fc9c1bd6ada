"""Fixtures for every test that needs switches, a database or the API. See docs/develop/testing.md."""

import gc
import os
import signal

import pytest

from controller.installed import owner_of
from controller.lab.api import COLLECTIONS
from controller.lab.openvswitch import Datapath
from controller.model.declaration import KINDS
from tests.support.features import REGISTRY
from tests.support.shared_lab import SharedLab

pytest_plugins = [f"tests.support.{name}" for name in ("tiers", "databases", "listener", "shims")]

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
COLLECTIONS.update(
    (KINDS[model].singular, (service.paths[0], KINDS[model].plural))
    for model, service in REGISTRY.services.items()
    if owner_of(model)
)


def pytest_addoption(parser):
    parser.addoption("--datapath", type=Datapath, default=Datapath.NETDEV, help="of the `cloud` fixture")


def pytest_collection_finish():
    """Or each full collection of garbage would look through all that the tests have imported."""
    gc.freeze()
    gc.set_threshold(5000)


def _shared_labs(item):
    return sorted(name for name in item.fixturenames if name.startswith("_shared_"))


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """The tests of one lab run together, so that it can end after them: an idle one costs 4% of a core."""
    items.sort(key=lambda item: (not _shared_labs(item), _shared_labs(item)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item, nextitem):
    try:
        return (yield)
    finally:
        for name in set(_shared_labs(item)) - set(_shared_labs(nextitem) if nextitem else ()):
            if shared := item.funcargs.get(name):
                shared.discard()


def _fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped_in_ci((yield))


@pytest.fixture(scope="session")
def _shared_cloud(root, tmp_path_factory, pytestconfig):
    with SharedLab(tmp_path_factory.mktemp("cloud"), pytestconfig.getoption("datapath")) as shared:
        yield shared


@pytest.fixture(scope="session")
def _shared_sandbox(open_vswitch, tmp_path_factory):
    with SharedLab(tmp_path_factory.mktemp("sandbox"), Datapath.DUMMY) as shared:
        yield shared


@pytest.fixture
def cloud(_shared_cloud):
    """Three nodes that carry real packets."""
    with _shared_cloud.lend() as cloud:
        yield cloud


@pytest.fixture
def sandbox(_shared_sandbox):
    """Three nodes with real switches and dummy interfaces. Guests can `send` and `capture` frames."""
    with _shared_sandbox.lend() as cloud:
        yield cloud
