"""These run inside a stack, on its host `mgmt`: `./run neutron --test` starts them there."""

import re
import uuid

import pytest

from controller.lab.lab import Lab
from stack.layout import STATE
from stack.neutron import Neutron

pytest.register_assert_rewrite("tests.system.neutron.cloud")
from tests.system.neutron.cloud import NeutronCloud  # noqa: E402


@pytest.fixture(scope="session")
def neutron():
    return Neutron(Lab(STATE))


@pytest.fixture
def cloud(neutron):
    """Of a project of its own. Neither side may log an error, and Baryon must end as Neutron has it."""
    patterns = {neutron.lab.controllers["controller1"].server.log: r"^\S+ \S+ (?:ERROR|CRITICAL) .*"}
    patterns |= {each.log: r".* ERROR baryon_neutron.*" for each in (*neutron.apis, neutron.workers)}
    sizes = {log: log.stat().st_size for log in patterns}
    cloud = NeutronCloud(neutron, f"test-{uuid.uuid4().hex[:8]}")
    try:
        yield cloud
        cloud.wait_until_alike()
    finally:
        cloud.restore()
        neutron.start()
        cloud.remove_all()
    cloud.wait_until_alike()
    for log, pattern in patterns.items():
        assert re.findall(pattern, log.read_bytes()[sizes[log] :].decode(), re.MULTILINE) == []


def pytest_runtest_logreport(report):
    """A run is long, so say at once why a scenario failed."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
