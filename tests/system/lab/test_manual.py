"""The programs of the manual that need a lab, as a user would copy them."""

import re
import shlex
import subprocess
import sys

import pytest

from controller.lab.lab import remove
from tests.support.manual import DOCS, block, editions
from tests.support.stock_client import DRIVER


def shell(cloud, script):
    with cloud.lab.mgmt.spawn("sh", "-ec", script) as process:
        printed, errors = process.communicate(timeout=600)
    return process.returncode, printed, errors


def with_fewer_clients(script):
    """Starting `openstack` takes seconds, so one process runs each row of its plain commands."""

    def in_one_process(found):
        commands = re.sub("^openstack ", "", found[0], flags=re.MULTILINE)
        return f"{shlex.join([sys.executable, '-c', DRIVER])} <<'END'\n{commands}END\n"

    return re.sub(r"(?:^openstack [-\w ./=]+\n+){2,}", in_one_process, script, flags=re.MULTILINE)


def in_any_cloud(printed):
    """A rule's id, a tunnel's key and the active gateway node differ from lab to lab."""
    return re.sub(r"rule [0-9a-f]{8}|tunnel \d+|hv[12](?=  br-ex| because 10)", "?", printed)


def blocks(page, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def follow(cloud, steps):
    """Commands must succeed, and those shown with their output must print it."""
    assert steps
    for language, text in steps:
        if language == "sh":
            status, _, errors = shell(cloud, with_fewer_clients(text))
            assert status == 0, f"{text}{errors}"
        else:
            command, _, shown = text.removeprefix("$ ").partition("\n")
            assert in_any_cloud(shell(cloud, command)[1]) == in_any_cloud(shown)


def test_a_first_cloud_and_its_troubleshooting(cloud):
    page = "start/first-cloud.md"
    # The fixture stands for the first block and the last, whose commands test_lifecycle.py runs.
    start, *steps, end = blocks(page, "sh|console")
    assert "baryon lab up\n" in start[1] and "baryon lab down\n" in end[1]
    assert len(editions(page, block("sh", "The example cloud"), was="lab.md")) == 1, (
        "Run the released one too"
    )

    follow(cloud, steps)
    cloud.converge()
    follow(cloud, blocks("operate/troubleshooting.md", "console"))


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
