"""Runs a command or a shell on `mgmt`, with the clients' variables. It starts inside a stack."""

import os
import signal
import sys

from stack.cloud import FLAVOR, IMAGE, Cloud
from stack.layout import STATE, password

_WELCOME = f"""
This shell is inside the cloud. `openstack` is a member, or with --os-cloud admin an admin, as `baryon` is.

    openstack server create web --image {IMAGE} --flavor {FLAVOR} --auto-network --wait
    baryon status

Horizon is at {{horizon}} on this machine. Sign in as member or admin, with the password {{password}}
The logs are in {STATE}/baryon-lab/hosts. docs/start/openstack.md says more.
"""


def main(horizon: str, *command: str) -> None:
    cloud = Cloud()
    with cloud.mgmt.entered():
        variables = os.environ | cloud.client_environment()
    if not command:
        print(_WELCOME.format(horizon=horizon, password=password()), flush=True)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    line = cloud.mgmt.command(*(command or [os.environ.get("SHELL", "/bin/sh")]))
    os.execvpe(line[0], line, variables)


if __name__ == "__main__":
    main(*sys.argv[1:])
