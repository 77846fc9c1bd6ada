"""A lab comes and goes without a trace."""

import json
import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from controller.lab.lab import Lab
from controller.lab.waiting import wait_until


def this_machine():
    routes = subprocess.run(["ip", "route"], capture_output=True, text=True, check=True).stdout
    return socket.if_nameindex(), routes, socket.gethostname(), Path("/etc/resolv.conf").read_text()


def is_running(pid):
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except FileNotFoundError:
        return False


def test_the_commands_run_a_sealed_cloud_and_leave_nothing(root, shell):
    before = this_machine()
    shell.baryon("lab", "up", "--nodes", "2")
    api = Lab(shell.folder).api
    network = shell.baryon(
        "lab", "exec", "mgmt", "--", "openstack", "network", "create", "red", "-fvalue", "-cid"
    )
    subnet = {"cidr": "10.0.0.0/24", "ip_version": 4, "dns_nameservers": ["10.0.0.53"]}
    api.create("subnet", network_id=network.strip(), **subnet)
    web, db = (api.create("port", network_id=network.strip()) for _ in range(2))

    shell.baryon("lab", "plug", web["id"], "--node", "hv1", "--name", "web")
    shell.baryon("lab", "plug", db["id"], "--node", "HV2", "--name", "db")

    shell.baryon("lab", "exec", "web", "--", "ping", "-c1", "-W5", db["fixed_ips"][0]["ip_address"])
    script = (
        "uname -n; cat /etc/resolv.conf /sys/class/net/eth0/mtu; ip route; echo x >/etc/resolv.conf; exit 7"
    )
    seen = shell.baryon("lab", "exec", "web", "--", "sh", "-c", script, status=7).splitlines()
    assert seen[:3] == ["web", "nameserver 10.0.0.53", "1450"]
    assert seen[3].startswith("default via 10.0.0.1 ")
    assert "cookie=0xba" in shell.baryon(
        "lab", "exec", "hv1", "ovs-ofctl", "-OOpenFlow15", "dump-flows", "br-int"
    )
    status = json.loads(shell.baryon("lab", "status", "--json"))
    assert all(Path(status["hosts"][name]["netns"]).exists() for name in ("mgmt", "outside", "hv1", "web"))
    assert Path(status["hosts"]["hv2"]["ovs_rundir"], "db.sock").exists()
    assert b"\0serve\0" in Path(f"/proc/{status['controllers']['controller1']['pid']}/cmdline").read_bytes()
    assert this_machine() == before

    shell.baryon("lab", "unplug", "db")
    wait_until(lambda: api.get("port", db["id"])["status"] == "DOWN", "the unplugged port to be DOWN")
    daemon = shell.baryon(
        "lab", "exec", "web", "--", "sh", "-c", "setsid sleep 600 >/dev/null 2>&1 & echo $!"
    )
    shell.baryon("lab", "freeze", "hv1")
    pids = [*shell.processes(), int(daemon)]
    shell.baryon("lab", "down")

    assert not any(map(is_running, pids))
    assert not shell.leftovers()
    assert this_machine() == before


@pytest.mark.parametrize(
    "interruption", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda s: s.name
)
def test_an_interrupted_start_leaves_nothing(root, shell, interruption):
    with shell.spawn("lab", "up") as starting:
        wait_until(lambda: len(shell.processes()) >= 3, "the lab to be half up")
        starting.send_signal(interruption)
        output, _ = starting.communicate(timeout=120)

    assert starting.returncode != 0
    assert "Traceback" not in output
    if interruption is signal.SIGKILL:
        assert shell.leftovers()
        shell.baryon("lab", "down")
    assert not shell.leftovers()


def test_down_ends_its_own_lab_and_nothing_else(sandbox, shell):
    shell.folder.mkdir()
    (notes := shell.folder / "notes.txt").write_text("mine")
    shell.baryon("lab", "up", "--nodes", "1", "--datapath", "dummy")
    assert "already a lab" in shell.baryon("lab", "up", "--datapath", "dummy", status=1)
    switch = Lab(shell.folder).nodes["hv1"].ovs.switch
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        switch.kill()
        switch.path.with_suffix(".pid").write_text(str(bystander.pid))  # as if its pid had been reused

        shell.baryon("lab", "down")

        assert bystander.poll() is None
    assert shell.leftovers() == [notes]
    assert sandbox.status(sandbox.guest(sandbox.network("10.0.0.0/24")).port) == "ACTIVE"
    shell.baryon("lab", "down")


def test_down_finds_a_lab_whose_folder_was_deleted(root, shell):
    shell.baryon("lab", "up", "--nodes", "1")
    shutil.rmtree(shell.folder)
    assert "no lab in" in shell.baryon("lab", "status", status=1)
    assert shell.leftovers()

    shell.baryon("lab", "down")

    assert not shell.leftovers()


def test_start_and_thaw_work_whoever_sent_the_signal(sandbox):
    network = sandbox.network("10.0.0.0/24")
    web, db = sandbox.guest(network, on="hv1"), sandbox.guest(network, on="hv2")
    controller = sandbox.lab.controllers["controller1"].server
    victims = controller.server_pid(), sandbox.node("hv1").ovs.switch.server_pid()
    for pid in victims:
        os.kill(pid, signal.SIGKILL)
    os.kill(sandbox.node("hv2").ovs.switch.server_pid(), signal.SIGSTOP)

    wait_until(lambda: not any(map(is_running, victims)), "the signals to take effect")
    sandbox.lab.thaw("hv2")
    sandbox.lab.start("hv1-ovs")
    sandbox.start("controller1")

    assert controller.server_pid() not in (None, *victims)
    db.capture().wait_for(web.send_to(db))
