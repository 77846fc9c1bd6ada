"""Runs tempest.api.network, unmodified, against a lab with live shims. `./run tempest` starts it."""

import configparser
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from controller.lab.lab import Lab
from controller.lab.waiting import wait_until
from tests.support.cloud import Cloud
from tests.support.identity import DOMAIN, Identity

SUITE = "tempest.api.network"
FEWEST_PASSES = 255
PROJECTS = 6


def main(python, only=None):
    if os.geteuid() != 0:
        sys.exit("Tempest needs a live shim, and the lab that has one needs root. Use: sudo ./run tempest")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="baryon-tempest-")))
        lab = stack.enter_context(Lab.up(folder / "lab", nodes=2))
        public = Cloud(lab).public(project_id="cloud")
        extensions = [each["alias"] for each in lab.api.list("extension")]
        controller = lab.controllers["controller1"]
        with controller.entered():
            identity = stack.enter_context(Identity())
        identity.catalog["network"] = controller.url
        _turn_keystone_on(lab, identity)
        _configure(folder, identity, public.id, extensions)

        command = (python, str(Path(__file__).with_name("runner.py")), SUITE, only or "", "outcomes.json")
        environment = controller.environment() | {"TEMPEST_CONFIG_DIR": str(folder), "no_proxy": "*"}
        subprocess.run(controller.command(*command), cwd=folder, env=environment, check=True)
        faults = re.findall(
            r"^\S+ \S+ (?:ERROR|CRITICAL) .*(?:\n\D.*)*", controller.server.log.read_text(), re.M
        )
        return _report(
            json.loads((folder / "outcomes.json").read_text()), faults, 1 if only else FEWEST_PASSES
        )


def _turn_keystone_on(lab, identity):
    """The lab is built without authentication, and with no quotas. Tempest tests both."""
    lab.kill("controller1")
    del lab.plan.environment["BARYON_DEFAULT_QUOTA"]
    lab.plan.environment.update(
        identity.environment(identity.account("service", "service")), BARYON_AUTH="keystone"
    )
    lab.start("controller1")
    lab.api.http.headers["X-Auth-Token"] = identity.issue(identity.account("cloud", "admin"))
    lab.api.converge()
    wait_until(lambda: len(lab.api.list("agent", agent_type="DHCP agent", alive=True)) == 2, "the shims")


def _configure(folder, identity, public_id, extensions):
    # Members first: Tempest takes the first free account, whatever its role, as its other user.
    users = [(f"project{n}", role) for role in ("member", "reader") for n in range(PROJECTS)]
    accounts = [
        {
            "username": (account := identity.account(project, role)).name,
            "password": account.password,
            "project_name": project,
            "domain_name": DOMAIN["name"],
            "roles": [role],
        }
        for project, role in [*users, ("admin0", "admin"), ("admin1", "admin")]
    ]
    (folder / "accounts.yaml").write_text(json.dumps(accounts))
    settings = configparser.ConfigParser()
    settings.read_dict(
        {
            "DEFAULT": {"log_file": folder / "tempest.log"},
            "oslo_concurrency": {"lock_path": folder / "locks"},
            "auth": {"use_dynamic_credentials": False, "test_accounts_file": folder / "accounts.yaml"},
            "identity": {"uri_v3": identity.url, "auth_version": "v3", "region": "RegionOne"},
            "enforce_scope": {"neutron": True},
            "service_available": {"neutron": True}
            | dict.fromkeys(("nova", "cinder", "glance", "swift"), False),
            "network": {"public_network_id": public_id},
            "network-feature-enabled": {
                "api_extensions": ",".join(extensions),
                "ipv6_subnet_attributes": True,
            },
        }
    )
    with (folder / "tempest.conf").open("w") as file:
        settings.write(file)


def _report(outcomes, faults, fewest):
    for name, details in outcomes["failed"]:
        print(f"\nFAILED {name}\n{details}")
    for fault in faults:
        print(f"\nThe controller logged: {fault}")
    for reason, count in Counter(outcomes["skipped"]).most_common():
        print(f"Skipped {count}: {reason}")
    passed, failed = outcomes["passed"], len(outcomes["failed"])
    print(
        f"{passed} passed, {failed} failed, {len(outcomes['skipped'])} skipped. At least {fewest} must pass."
    )
    return 1 if failed or faults or passed < fewest else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:3]))
