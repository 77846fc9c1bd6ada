"""Real OpenTofu, as a member, with real Barbican and real packets."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from controller.lab.lab import Lab
from controller.lab.waiting import wait_until
from tests.support.balancing import Browser, Web
from tests.support.barbican import barbican
from tests.support.certificates import Party
from tests.support.cloud import Cloud, Resource
from tests.support.identity import Identity

pytestmark = pytest.mark.terraform


@pytest.fixture
def cloud(root, tmp_path):
    with Lab.up(tmp_path / "lab", nodes=2) as lab, (cloud := Cloud(lab)).cleanup:
        yield cloud


def test_a_stack_is_applied_plans_no_change_and_is_destroyed(cloud, tmp_path):
    api, controller, home = cloud.api, cloud.lab.controllers["controller1"], Path(os.environ["TEST_TOFU"])
    public = cloud.public(name="public", project_id="cloud")
    with controller.entered():
        identity = cloud.cleanup.enter_context(Identity())
    secrets = cloud.cleanup.enter_context(
        barbican(controller, identity, tmp_path, os.environ["TEST_BARBICAN"])
    )
    identity.take_over(cloud.lab)
    account, ca = identity.account("red", "member"), Party(tmp_path, "ca")
    shutil.copy(Path(__file__).with_name("stack.tf"), tmp_path)
    environment = controller.environment() | identity.environment(account)
    environment |= {
        "HOME": str(tmp_path),
        "no_proxy": "*",
        "TF_VAR_public": public.id,
        "TF_VAR_certificate": secrets.store(identity.issue(account), Party(tmp_path, "shop.test", ca).bundle),
    }

    def tofu(verb, *words):
        command = controller.command(str(home / "bin/tofu"), verb, "-no-color", *words)
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-5000:] + done.stderr
        return done.stdout

    def apply(*words):
        tofu("apply", "-auto-approve", *words)
        tofu("plan", "-detailed-exitcode", *words)  # 2 if it would change anything
        cloud.converge()

    tofu("init", f"-plugin-dir={home / 'plugins'}")
    apply()
    made = {name: each["value"] for name, each in json.loads(tofu("output", "-json")).items()}
    guests = [cloud.plug(Resource("port", api.get("port", id_)), "hv2", False) for id_ in made["ports"]]
    for guest, name in zip(guests, "ab", strict=True):
        Web(cloud, guest, name)
    outside = cloud.outside

    def answers():
        secure = (Browser(outside, made["address"], 443, ca.trusted(), "shop.test") for _ in range(4))
        return sorted(browser.get() for browser in secure)

    wait_until(lambda: answers() == ["a", "a", "b", "b"], "both members to answer")
    plain = Browser(outside, made["address"])
    plain.get("/cart")
    assert plain.reply.getheader("Location") == "https://shop.test/"

    apply("-var=weight=0")
    assert answers() == ["b"] * 4

    tofu("destroy", "-auto-approve")
    kinds = ("loadbalancer", "listener", "pool", "l7policy", "port", "network", "router", "floatingip")
    assert [kind for kind in kinds if api.list(kind, project_id=account.project_id)] == []
