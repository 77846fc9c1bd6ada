"""A compute node: a lab's node with libvirt, nova-compute and a shim."""

import os
import re
import shutil
import signal
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from controller.lab.host import Host
from controller.lab.node import Node
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.plan import UNDERLAY, Plan, Site
from controller.lab.wires import SILENT
from stack.layout import PKI, STATE, VENV, sample, template, write, write_nova_conf
from stack.programs import logs, run, start

USER = "nova"
# What each node has to itself. They lie below its folder.
_OWN_FOLDERS = (
    "etc/libvirt",
    "run/libvirt",
    "var/cache/libvirt",
    "var/lib/libvirt",
    "var/lib/nova",
    "var/log/libvirt",
)
_SSH = STATE / "ssh"


def prepare_system(host: Host) -> None:
    """What Nova's and libvirt's packages would do. The nodes share it."""
    for user in (USER, "libvirt-qemu"):
        run(host, "sh", "-c", f"id {user} || useradd --system --user-group {user}")
    run(host, "usermod", "--home=/var/lib/nova", "--shell=/bin/sh", "--password=*", USER)
    # The helper keeps the mark by which a node's processes are found.
    sudoers = (
        f"Defaults:{USER} env_keep += BARYON_LAB_PROCESS\n{USER} ALL = NOPASSWD: {VENV}/bin/privsep-helper\n"
    )
    write(Path("/etc/sudoers.d/nova"), sudoers).chmod(0o440)
    for folder in (*_OWN_FOLDERS, "run/sshd"):
        Path("/", folder).mkdir(parents=True, exist_ok=True)
    _SSH.mkdir()
    run(host, "ssh-keygen", "-t", "ed25519", "-N", "", "-f", _SSH / "id_ed25519")


class Compute(Node):
    def __init__(self, site: Site, plan: Plan, number: int) -> None:
        super().__init__(site, plan, number)
        # Unlike a lab's, its OVSDB listens only where deploy/ovsdb.sh says.
        self.ovs = OpenVSwitch(self.ovs.folder, plan.datapath, self.namespace)
        self.address = str(self.management_address.ip)

    def create(self) -> None:
        super().create()
        for folder in _OWN_FOLDERS:
            (self.folder / folder).mkdir(parents=True)

    def command(self, *words: str) -> list[str]:
        # `ip netns exec` has already given the command mounts of its own.
        mounts = "".join(f"mount -n --bind {self.folder / each} /{each} && " for each in _OWN_FOLDERS)
        script = f'{mounts}hostname {self.name} && exec "$@"'
        return super().command("unshare", "--uts", "sh", "-c", script, "sh", *words)

    def configure(self) -> None:
        etc = self.folder / "etc"
        # The manual's settings, in place of those that a lab has for the same purpose.
        self.netns.sysctl(dict.fromkeys(SILENT, 0))
        for uplink in (UNDERLAY, *self.bridge_mappings):
            lines = re.findall(r"^net\.(\S+) = (\d+)", sample("userspace-sysctl.conf"), re.MULTILINE)
            self.netns.sysctl(
                {name.replace(".", "/").replace("eth0", uplink): value for name, value in lines}
            )
        shutil.copytree(PKI / "nodes" / self.name, etc / "baryon/node-tls")
        run(self, "sh", "-ec", sample("ovsdb.sh", self.folder), "ovsdb.sh", self.address)
        shim = sample("shim.toml", self.folder).replace('"hv1"', f'"{self.name}"')
        write(etc / "baryon/shim.toml", re.sub(r"^# (?=\w*metadata\w* = )", "", shim, flags=re.MULTILINE))
        (etc / "baryon/shim.toml").chmod(0o600)

        write(etc / "libvirt/libvirtd.conf", template("libvirtd.conf", uuid=uuid.uuid4()))
        write(etc / "libvirt/qemu.conf", template("qemu.conf"))
        write_nova_conf(self.folder, self.name, self.address)
        # A resize or a cold migration copies the disk over SSH.
        ssh = shutil.copytree(_SSH, self.folder / "var/lib/nova/.ssh")
        shutil.copy(ssh / "id_ed25519.pub", ssh / "authorized_keys")
        write(ssh / "config", "StrictHostKeyChecking accept-new\n")
        (self.folder / "var/lib/nova/instances").mkdir()
        run(self, "chown", "--recursive", f"{USER}:", "/var/lib/nova")

    def start_shim(self) -> None:
        shim = self.plan.python, "-m", "node_shim.main", f"--config={self.folder}/etc/baryon/shim.toml"
        state = {"BARYON_SHIM_STATE": str(self.site.shim_state(self.name))}
        start(self, "shim", *shim, env=state, ready=logs(self, "shim", "\n"))

    def start_libvirt(self) -> None:
        own = self.folder / "run/libvirt"
        for name, socket, *flags in (("virtlogd", "virtlogd-sock"), ("libvirtd", "libvirt-sock", "--listen")):
            start(self, name, name, f"--pid-file={own / name}.pid", *flags, ready=(own / socket).exists)

    def start_sshd(self) -> None:
        sshd = "/usr/sbin/sshd", "-D", "-e", "-f", os.devnull, "-h", _SSH / "id_ed25519"
        sftp = "-o", "Subsystem sftp internal-sftp"
        # sshd overwrites its environment, and so the lab's mark. It ends with a parent that has one.
        parent = "unshare", "--fork", "--kill-child"
        start(self, "sshd", *parent, *sshd, *sftp, ready=logs(self, "sshd", "Server listening"))

    def start_nova(self) -> None:
        start(
            *(self, "nova-compute"),
            *("setpriv", f"--reuid={USER}", f"--regid={USER}", "--init-groups", "env", "--chdir=/"),
            *(VENV / "bin/nova-compute", f"--config-file={self.folder}/etc/nova/nova.conf"),
            env={"HOME": "/var/lib/nova"},
            ready=logs(self, "nova-compute", "Starting compute node"),
        )

    def has_told_nova_its_resources(self) -> bool:
        return "Compute node record created" in (self.processes / "nova-compute").log.read_text()

    def power_off(self) -> None:
        super().power_off()
        # libvirt gives QEMU an environment of its own, without the lab's mark.
        for file in self.folder.glob("run/libvirt/qemu/instance-*.pid"):
            with suppress(ProcessLookupError):
                os.kill(int(file.read_text()), signal.SIGKILL)
        shutil.rmtree(self.folder / "run/libvirt")
        (self.folder / "run/libvirt").mkdir()

    def power_on(self, peers: Iterable[Node]) -> None:
        super().power_on(peers)
        self.start_shim()
        self.start_libvirt()
        self.start_sshd()
        self.start_nova()
