"""Runs a Tempest suite, unmodified, against a lab with live shims. `./run tempest` starts it."""

import argparse
import configparser
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

from controller.lab.lab import Lab
from tests.support.barbican import barbican
from tests.support.cloud import Cloud
from tests.support.identity import DOMAIN
from tests.system.conformance.accounts import IdentityWithSignUp
from tests.system.conformance.suites import SUITES


def main(python, *words):
    parser = argparse.ArgumentParser("./run tempest", description="Run a Tempest suite against a lab.")
    parser.add_argument("--suite", type=str.lower, choices=SUITES, default="network")
    parser.add_argument("regex", nargs="?", type=_regex, default="", help="run only the tests that match")
    options = parser.parse_args(words)
    if os.geteuid() != 0:
        sys.exit("Tempest needs a live shim, and the lab that has one needs root. Use: sudo ./run tempest")
    suite = SUITES[options.suite]
    outcomes, faults = run(python, suite, options.regex)
    return _report(outcomes, faults, 1 if options.regex else suite.fewest_passes)


def _regex(text):
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r} is not a regular expression: {error}") from None


def run(python, suite, only):
    """The tests' outcomes, and the errors that the controller logged."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="baryon-tempest-")))
        lab = stack.enter_context(Lab.up(folder / "lab", nodes=2))
        public = Cloud(lab).public(project_id="cloud")
        _add_default_pools(lab)
        extensions = [each["alias"] for each in lab.api.list("extension")]
        controller = lab.controllers["controller1"]
        with controller.entered():
            identity = stack.enter_context(IdentityWithSignUp())
        _turn_keystone_on(lab, identity)
        if suite.needs_barbican:
            stack.enter_context(barbican(controller, identity, folder, python))

        runner, runs = str(Path(__file__).with_name("runner.py")), {}
        for (part, settings), shard in itertools.product(suite.parts.items(), range(suite.shards)):
            (own := folder / f"run{len(runs)}").mkdir()
            configure(own, identity, public.id, extensions, suite.settings, settings)
            chosen = (part, only, f"{shard}/{suite.shards}", json.dumps(suite.left_out))
            command = controller.command(python, runner, suite.package, *chosen, "outcomes.json")
            environment = controller.environment() | {"TEMPEST_CONFIG_DIR": str(own), "no_proxy": "*"}
            runs[own] = stack.enter_context(subprocess.Popen(command, cwd=own, env=environment))
            stack.callback(runs[own].kill)
        outcomes = defaultdict(list)
        for own, process in runs.items():
            if process.wait():
                sys.exit("Tempest's runner failed.")
            for outcome, tests in json.loads((own / "outcomes.json").read_text()).items():
                outcomes[outcome] += tests
        print()
        faults = re.findall(
            r"^\S+ \S+ (?:ERROR|CRITICAL) .*(?:\n\D.*)*", controller.server.log.read_text(), re.M
        )
        return outcomes, faults


def _add_default_pools(lab):
    """As DevStack does. An auto-allocated topology needs them."""
    for prefix, length in (("10.128.0.0/16", 26), ("fd00:128::/48", 64)):
        lab.api.create(
            "subnetpool",
            name="default",
            project_id="cloud",
            prefixes=[prefix],
            default_prefixlen=length,
            is_default=True,
            shared=True,
        )


def _turn_keystone_on(lab, identity):
    """The lab is built without authentication, and with no quotas. Tempest tests both."""
    del lab.plan.environment["BARYON_DEFAULT_QUOTA"]
    lab.plan.environment["BARYON_DEFAULT_QUOTAS"] = '{"router": 100}'  # one class of tests keeps eleven
    identity.take_over(lab)


def configure(folder, identity, public_id, extensions, *further):
    admin = identity.account("cloud", "admin")
    settings = configparser.ConfigParser()
    settings.read_dict(
        {
            "DEFAULT": {"log_file": folder / "tempest.log"},
            "oslo_concurrency": {"lock_path": folder / "locks"},
            "auth": {
                "admin_username": admin.name,
                "admin_password": admin.password,
                "admin_project_name": admin.project_name,
                "admin_domain_name": DOMAIN["name"],
                "create_isolated_networks": False,
            },
            "identity": {"uri_v3": identity.url, "auth_version": "v3", "region": "RegionOne"},
            "enforce_scope": {"neutron": True},
            "service_available": {"neutron": True}
            | dict.fromkeys(("nova", "cinder", "glance", "swift"), False),
            "network": {"public_network_id": public_id},
            "network-feature-enabled": {
                "api_extensions": ",".join(extensions),
                "ipv6_subnet_attributes": True,
            },
            "neutron_plugin_options": {
                "available_type_drivers": "flat,vxlan",
                "create_shared_resources": True,
            },
        }
    )
    for each in further:
        settings.read_dict(each)
    with (folder / "tempest.conf").open("w") as file:
        settings.write(file)


def _report(outcomes, faults, fewest):
    for name, details in outcomes["failed"]:
        print(f"\nFAILED {name}\n{details}")
    for fault in faults:
        print(f"\nThe controller logged: {fault}")
    for reason, count in Counter(outcomes["skipped"]).most_common():
        print(f"Skipped {count}: {reason}")
    passed, failed = len(outcomes["passed"]), len(outcomes["failed"])
    print(
        f"{passed} passed, {failed} failed, {len(outcomes['skipped'])} skipped. At least {fewest} must pass."
    )
    return 1 if failed or faults or passed < fewest else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
