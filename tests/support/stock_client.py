"""Runs the stock `openstack` command."""

import os
import subprocess
import sys

# Starting the client takes seconds, so one process runs all the commands.
DRIVER = """
import gc, shlex, sys
gc.set_threshold(100_000)
from openstackclient.shell import main
sys.exit(any(main(shlex.split(line)) for line in sys.stdin if line.strip()))
"""


def openstack(commands, environment):
    """The lines that the commands print. All must succeed."""
    client = subprocess.run(
        [sys.executable, "-c", DRIVER],
        input=commands,
        env=environment,
        cwd=environment["HOME"],
        capture_output=True,
        text=True,
    )
    assert client.returncode == 0, client.stderr or client.stdout
    return client.stdout.splitlines()


def without_auth(url, home):
    return {"PATH": os.environ["PATH"], "HOME": home, "OS_AUTH_TYPE": "none", "OS_ENDPOINT": url}
