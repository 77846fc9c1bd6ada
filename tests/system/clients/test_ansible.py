import re
import subprocess
import sys
from pathlib import Path

from tests.support.client import addresses

PLAYBOOK = Path(__file__).with_name("playbook.yaml")


def test_a_playbook_builds_a_tenants_network_and_a_second_run_changes_nothing(deployment, tmp_path):
    admin = deployment.admin
    admin.subnet("203.0.113.0/24", admin.create("network", name="outside", **{"router:external": True}))
    # The collection reads `openstack.version`, which openstacksdk no longer imports by itself.
    # Each task is a process that mostly imports, and is too short to need its garbage collected.
    (tmp_path / "sitecustomize.py").write_text(
        "import gc; gc.disable(); import openstack.version; gc.freeze()"
    )
    environment = deployment.environment("red", "member", tmp_path) | {
        "ANSIBLE_PIPELINING": "true",
        "PYTHONPATH": str(tmp_path),
        "ANSIBLE_REMOTE_TMP": str(tmp_path),
    }

    def changes():
        command = [sys.executable, "-m", "ansible", "playbook", PLAYBOOK]
        run = subprocess.run(command, env=environment, cwd=tmp_path, input="", capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        return int(re.search(r"changed=(\d+)", run.stdout)[1]), run.stdout

    assert changes()[0] == PLAYBOOK.read_text().count("openstack.cloud.")
    [web], [router] = admin.list("port", "name=web"), admin.list("router")
    assert addresses(web) == ["10.8.0.5"]
    assert len(admin.list("port", f"device_id={router['id']}")) == 2

    count, output = changes()
    assert count == 0, output
