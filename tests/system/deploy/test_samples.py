"""The units and settings in deploy/."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from controller import pki, settings
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.processes import run
from node_shim import settings as shim_settings
from tests.support.server import free_address

DEPLOY = Path(__file__).parents[3] / "deploy"
MANUAL = "".join(page.read_text() for page in DEPLOY.parent.glob("docs/operate/*.md"))
UNITS = sorted(path.name for path in DEPLOY.glob("*.service"))
FOR_OPENSTACK = ("keystone.env", "keystone.sh", "nova.conf", "ovsdb.sh", "userspace-sysctl.conf")


def complaints(folder, unit, text):
    """All that it prints: of most faults it only warns, and exits with 0."""
    (folder / unit).write_text(re.sub(r"/opt/[\w-]+", lambda _: sys.prefix, text))
    # The machine's own units, and their faults, stay out of it.
    (folder / "sysinit.target").write_text("[Unit]\nDefaultDependencies=no\n")
    done = subprocess.run(
        ["systemd-analyze", "verify", "--man=no", folder / unit],
        env=os.environ | {"SYSTEMD_UNIT_PATH": str(folder)},
        capture_output=True,
        text=True,
    )
    return done.stdout + done.stderr or done.returncode


@pytest.mark.parametrize("unit", UNITS)
def test_systemd_finds_no_fault_in_a_unit_and_would_find_one(unit, tmp_path):
    text = (DEPLOY / unit).read_text()

    assert not complaints(tmp_path, unit, text)
    assert "KillMood" in complaints(tmp_path, unit, text.replace("KillMode", "KillMood"))
    assert "sometimes" in complaints(tmp_path, unit, text.replace("on-failure", "sometimes"))
    assert "/bin/meson" in complaints(tmp_path, unit, text.replace("/bin/baryon", "/bin/meson-"))


def variants(sample, folder, tls):
    """The sample as it is, and with its examples in force."""
    text = re.sub(r"/etc/baryon/\w+-tls", lambda _: str(tls), (DEPLOY / sample).read_text())
    (folder / "full.toml").touch(0o600)
    (folder / "plain.toml").write_text(text)
    (folder / "full.toml").write_text(re.sub(r"^# (?=\w+ = )", "", text, flags=re.MULTILINE))
    return folder / "plain.toml", folder / "full.toml"


def test_the_sample_settings_load_and_fit_each_other(tmp_path):
    pki.create_authorities(tmp_path)
    tls = pki.issue(tmp_path, "controllers", "ctl", ["192.0.2.11"], days=1, replace=False)
    controller, full = map(settings.load_settings, variants("baryon.toml", tmp_path, tls))

    assert controller.auth == "token"
    assert controller.openflow_target == "ssl:192.0.2.11:6653"
    assert full.default_quotas == {"port": 1000}

    tls = pki.issue(tmp_path, "nodes", "hv1", [], days=1, replace=False)
    shim, full = map(shim_settings.load_settings, variants("shim.toml", tmp_path, tls))

    assert shim.controllers == (f"{controller.advertised_openflow.host}:{controller.shims.port}",)
    assert (
        f"RuntimeDirectory={shim.state.relative_to('/run')}\n" in (DEPLOY / "baryon-shim.service").read_text()
    )
    assert full.nova_metadata_url


def test_the_samples_verify_whom_they_send_passwords_to():
    text = MANUAL + "".join(path.read_text() for path in DEPLOY.iterdir())

    assert set(re.findall(r"sslmode=([\w-]+)", text)) == {"verify-full"}
    assert set(re.findall(r"(?i)auth_url ?= ?(\w+):", text)) == {"https"}


@pytest.mark.parametrize("name", FOR_OPENSTACK)
def test_the_manual_names_the_very_file_that_the_openstack_cloud_is_built_from(name):
    stack = "".join(path.read_text() for path in DEPLOY.with_name("stack").glob("*.py"))

    assert f"(../../deploy/{name})" in MANUAL
    assert f'sample("{name}"' in stack


def test_the_openstack_cloud_tells_nova_nothing_of_baryon_beyond_the_sample():
    def sections(path):
        return set(re.findall(r"^\[(\w+)\]", path.read_text(), re.MULTILINE))

    own = DEPLOY.parent / "stack/etc/nova.conf"

    assert "libvirt" in sections(own)
    assert not sections(own) & {"os_vif_ovs", *sections(DEPLOY / "nova.conf")}
    assert "vif_plugging" not in own.read_text()


def test_ovsdb_listens_for_controllers_and_for_nova_and_keeps_its_other_managers(open_vswitch, tmp_path):
    port = free_address().rpartition(":")[2]
    pki.create_authorities(tmp_path)
    tls = pki.issue(tmp_path, "nodes", "hv1", [], days=1, replace=False)
    script = (DEPLOY / "ovsdb.sh").read_text().replace("6640", port).replace("/etc/baryon/node-tls", str(tls))

    with tempfile.TemporaryDirectory() as home, OpenVSwitch(Path(home)) as switch:
        switch.vsctl("set-manager", "punix:other.sock")
        for _ in range(2):
            run("sh", "-ec", script, "ovsdb.sh", "127.0.0.2", env=switch.environment)

        managers = {f"pssl:{port}:127.0.0.2", f"ptcp:{port}:127.0.0.1", "punix:other.sock"}
        assert sorted(switch.vsctl("get-manager").split()) == sorted(managers)
        assert switch.vsctl(f"--db=tcp:127.0.0.1:{port}", "get-ssl") == switch.vsctl("get-ssl")
        socket.create_connection(("127.0.0.2", int(port))).close()
