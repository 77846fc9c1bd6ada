"""Tempest's tests of the Networking API, unmodified, against Neutron with Baryon's driver."""

import json
import re
import subprocess
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from stack.layout import CLONE, KEYSTONE_URL, password
from tests.system.conformance.__main__ import configure

FEWEST_PASSES = 235
# They run side by side, and take about as long as each other.
PARTS = (r"\.admin\.|test_floating|test_dhcp", r"network\.test_routers")
PARTS += (f"^(?!.*({'|'.join(PARTS)}))",)


def test_tempest_api_network(cloud, tmp_path):
    admin = SimpleNamespace(name="admin", password=password(), project_name="admin")
    identity = SimpleNamespace(url=KEYSTONE_URL, account=lambda *_: admin)
    extensions = [each["alias"] for each in cloud.api.list("extension")]
    configure(tmp_path, identity, cloud.public().id, extensions)
    log = cloud.lab.controllers["controller1"].server.log
    size = log.stat().st_size

    runner = CLONE / ".venv/tempest/bin/python", Path(__file__).parents[1] / "conformance/runner.py"
    environment = cloud.neutron.mgmt.environment() | {"TEMPEST_CONFIG_DIR": str(tmp_path)}

    def run(part):
        file = tmp_path / f"outcomes{PARTS.index(part)}.json"
        command = *runner, "tempest.api.network", part, "", "0/1", "{}", file
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        return json.loads(file.read_text())

    outcomes = defaultdict(list)
    with ThreadPoolExecutor(len(PARTS)) as pool:
        for found in pool.map(run, PARTS):
            for name, tests in found.items():
                outcomes[name] += tests
    print(*(f"Skipped: {reason}" for reason in sorted(set(outcomes["skipped"]))), sep="\n")
    print({name: len(tests) for name, tests in outcomes.items()})
    print(*re.findall(r".*is not as Neutron has it.*", log.read_bytes()[size:].decode()), sep="\n")
    assert not outcomes["failed"], "\n".join(
        f"{name}\n{details[-1500:]}" for name, details in outcomes["failed"]
    )
    assert len(outcomes["passed"]) >= FEWEST_PASSES
