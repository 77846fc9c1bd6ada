"""Runs a command or a shell on `mgmt`, with the clients' variables. It starts inside a stack."""

import os
import signal
import sys

from controller.lab.lab import Lab
from stack.cloud import FLAVOR, IMAGE, Cloud
from stack.layout import NO_HORIZON, STATE, password
from stack.neutron import Neutron

_WELCOME = f"""
This shell is inside the cloud. `openstack` is a member, or with --os-cloud admin an admin, as `baryon` is.

    openstack server create web --image {IMAGE} --flavor {FLAVOR} --auto-network --wait
    baryon status

Horizon is at {{horizon}} on this machine. Sign in as member or admin, with the password {{password}}
The logs are in {STATE}/baryon-lab/hosts. docs/start/openstack.md says more.
"""
_NEUTRON_WELCOME = f"""
This shell is inside a lab under Neutron. `openstack` is Neutron's admin, or with --os-cloud member a member.

    openstack network create red && openstack subnet create red --network red --subnet-range 10.0.0.0/24
    openstack port create web --network red && baryon lab plug web --node hv1 --name web --dhcp
    baryon status

The logs are in {STATE}/baryon-lab/hosts. docs/operate/neutron.md says more.
"""


def main(horizon: str, *command: str) -> None:
    cloud = Neutron(Lab(STATE)) if horizon == NO_HORIZON else Cloud()
    with cloud.mgmt.entered():
        variables = os.environ | cloud.client_environment()
    if not command:
        welcome = _NEUTRON_WELCOME if horizon == NO_HORIZON else _WELCOME
        print(welcome.format(horizon=horizon, password=password()), flush=True)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the command would inherit that
    line = cloud.mgmt.command(*(command or [os.environ.get("SHELL", "/bin/sh")]))
    os.execvpe(line[0], line, variables)


if __name__ == "__main__":
    main(*sys.argv[1:])
