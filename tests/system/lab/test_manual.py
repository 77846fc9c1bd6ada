"""The programs of the manual that need a lab, as a user would copy them."""

import subprocess
import sys

import pytest

from controller.lab.lab import remove
from tests.support.asking import trace
from tests.support.manual import block, editions


@pytest.mark.parametrize(
    "script", editions("start/first-cloud.md", block("sh", "The example cloud"), was="lab.md")
)
def test_the_example_cloud(cloud, script):
    with cloud.lab.mgmt.spawn("sh", "-ec", script) as shell:
        printed, errors = shell.communicate(timeout=600)

    assert shell.returncode == 0 and "bytes from 203.0.113.1" in printed, errors
    assert trace(cloud, "web", "db", "tcp/5432")["delivered"]
    assert not trace(cloud, "web", "db", "tcp/22")["delivered"]


@pytest.mark.parametrize("program", editions("reference/lab.md", block("python", "From Python")))
def test_a_lab_from_python(root, program, tmp_path):
    try:
        printed = subprocess.check_output(
            [sys.executable, "-c", program], cwd=tmp_path, text=True, timeout=300
        )
        assert printed.startswith("True default via 10.0.0.1 ") and not list(tmp_path.iterdir())
    finally:
        remove(tmp_path / "my-lab")


@pytest.mark.parametrize("program", editions("develop/testing.md", block("python", "In tests"), was="lab.md"))
def test_the_example_test(cloud, program):
    exec(program, defined := {})
    [test] = (value for name, value in defined.items() if name.startswith("test_"))

    test(cloud)
