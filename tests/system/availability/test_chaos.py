"""A short run of `./run chaos`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from chaos.isolation import Isolation
from chaos.tenant import build_tenant
from controller.lab.waiting import wait_until


def test_a_short_run_finds_nothing_wrong(root, pytestconfig):
    command = [sys.executable, "-m", "chaos", "--seed", "1", "--faults", "4"]

    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "fault 4: " in done.stdout
    assert "Writes: 0 " not in done.stdout


def test_a_bridge_that_joins_two_projects_is_noticed(cloud):
    isolation, ovs = (
        Isolation(build_tenant(cloud.lab), cloud.lab.outside, cloud.cleanup),
        cloud.node("hv3").ovs,
    )

    def leaks():
        with ThreadPoolExecutor() as background:
            found = background.submit(isolation.leaks)
            wait_until(lambda: isolation.step() or found.done(), "the check")
        return " ".join(found.result())

    assert not leaks()
    sender, receiver = (cloud.lab.guests[name].tap for name in ("guest2", "stranger-hv3"))
    ovs.ofctl("add-flow", "br-int", f"cookie=7,priority=65000,in_port={sender},actions=output:{receiver}")
    cloud.cleanup.callback(ovs.ofctl, "del-flows", "br-int", "cookie=7/-1")

    assert "from guest2 to stranger-hv3" in wait_until(leaks, "a leak")
