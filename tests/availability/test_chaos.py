"""A short run of `./run chaos`."""

import subprocess
import sys


def test_a_short_run_finds_nothing_wrong(root, pytestconfig):
    command = [sys.executable, "-m", "chaos", "--seed", "1", "--faults", "4"]

    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "fault 4: " in done.stdout
    assert "Writes: 0 " not in done.stdout
