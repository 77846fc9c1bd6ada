"""One private Open vSwitch: an ovsdb-server and an ovs-vswitchd in a folder of their own."""

import json
import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from controller.lab.errors import LabError
from controller.lab.namespace import Namespace
from controller.lab.processes import Processes, run
from controller.lab.waiting import PATIENCE


class Datapath(StrEnum):
    NETDEV = "netdev"
    SYSTEM = "system"
    DUMMY = "dummy"

    @property
    def bridge_type(self) -> str:
        """The `datapath_type` of a bridge. A sandbox passes its dummy off as the kernel's."""
        return "netdev" if self is Datapath.NETDEV else "system"


_SWITCH_OPTIONS = {
    Datapath.NETDEV: ("--disable-system",),
    Datapath.SYSTEM: (),
    # Not `override`: that would make dummies of the tunnel ports too.
    Datapath.DUMMY: ("--enable-dummy=system", "--disable-system-route"),
}
# What makes `ovs-vsctl set-manager` and `set-ssl` work.
_AS_PACKAGED = (
    "--remote=db:Open_vSwitch,Open_vSwitch,manager_options",
    "--private-key=db:Open_vSwitch,SSL,private_key",
    "--certificate=db:Open_vSwitch,SSL,certificate",
    "--ca-cert=db:Open_vSwitch,SSL,ca_cert",
)


class OpenVSwitch:
    """A sandbox by default. Any other datapath makes real interfaces, so it needs a namespace."""

    def __init__(
        self,
        folder: Path,
        datapath: Datapath = Datapath.DUMMY,
        namespace: Namespace | None = None,
        listen: tuple[str, int] | None = None,
    ) -> None:
        if namespace is None and datapath is not Datapath.DUMMY:
            raise LabError(f"The {datapath} datapath would touch this machine's network without a namespace.")
        self.folder = folder.resolve()
        self.datapath = datapath
        self.processes = Processes(self.folder)
        self.database = self.processes / "ovsdb-server"
        self.switch = self.processes / "ovs-vswitchd"
        self.environment = {f"OVS_{kind}DIR": str(self.folder) for kind in ("RUN", "LOG", "DB", "SYSCONF")}
        self._prefix = namespace.prefix if namespace else ()
        self._listen = listen

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def ovsdb(self) -> str:
        """The address that a controller dials."""
        return "tcp:{}:{}".format(*self._listen) if self._listen else f"unix:{self.folder}/db.sock"

    def start(self) -> None:
        """Start whichever daemon is not running. The configuration of an earlier run is kept."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not (self.folder / "conf.db").exists():
            run("ovsdb-tool", "create", env=self.environment)
        remotes = ["--remote=punix:db.sock", *_AS_PACKAGED]
        if self._listen:
            remotes.append("--remote=ptcp:{1}:{0}".format(*self._listen))
        self._start(self.database, *remotes)
        self.vsctl("--no-wait", "init")
        self._start(self.switch, *_SWITCH_OPTIONS[self.datapath])
        # It answers before it has made its bridges, and ovs-vsctl waits for it only after a change.
        self.vsctl("set", "Open_vSwitch", ".", f"external_ids:lab-switch={self.switch.server_pid()}")

    def kill(self) -> None:
        self.processes.kill()

    def reload(self) -> None:
        """Restart by the steps of `ovs-ctl restart`."""
        with self.flows_saved():
            self.switch.kill()
            self.vsctl("--no-wait", "set", "Open_vSwitch", ".", "other_config:flow-restore-wait=true")
            self.database.kill()
            self.start()
        self.vsctl("remove", "Open_vSwitch", ".", "other_config", "flow-restore-wait")

    @contextmanager
    def flows_saved(self) -> Iterator[None]:
        """After the block, `ovs-save` puts back the flows and groups from before it. It knows no meters."""
        scripts = Path(os.environ.get("OVS_PKGDATADIR", "/usr/share/openvswitch"), "scripts")
        variables = self.environment | {"TMPDIR": str(self.folder)}
        restore = run(str(scripts / "ovs-save"), "save-flows", *self.vsctl("list-br").split(), env=variables)
        yield
        run("sh", stdin=restore, env=variables)

    def add_bridge(self, name: str, *settings: str) -> None:
        self.vsctl(
            "add-br",
            name,
            "--",
            "set",
            "Bridge",
            name,
            f"datapath_type={self.datapath.bridge_type}",
            *settings,
        )

    def delete_port(self, name: str) -> None:
        """This works on a dead switch too, so that a guest can leave a dead node for good."""
        command = ["--if-exists", "del-port", name]
        if self.database.server_pid():
            self.vsctl(*([] if self.switch.server_pid() else ["--no-wait"]), *command)
        else:
            once = shlex.join(["ovs-vsctl", "--no-wait", *command])
            run("ovsdb-server", "--remote=punix:db.sock", f"--run={once}", env=self.environment)

    def vsctl(self, *arguments: str) -> str:
        """Returns once the database has told its other clients too, such as a controller."""
        printed = run("ovs-vsctl", *arguments, env=self.environment).strip()
        # It does that within its next turn, and answers one of these in each turn.
        for _ in range(2):
            self.appctl("version", daemon="ovsdb-server")
        return printed

    def ofctl(self, *arguments: str) -> str:
        return run("ovs-ofctl", "-O", "OpenFlow15", *arguments, env=self.environment)

    def appctl(self, command: str, *arguments: str, daemon: str = "ovs-vswitchd") -> str:
        """What ovs-appctl does, without a process for each of a large lab's thousands of calls."""
        folder = os.open(self.folder, os.O_PATH)
        try:
            with socket.socket(socket.AF_UNIX) as control:
                control.settimeout(PATIENCE)
                pid = (self.folder / f"{daemon}.pid").read_text().strip()
                # A socket's path ends at 108 bytes, and the folder's may be longer.
                control.connect(f"/proc/self/fd/{folder}/{daemon}.{pid}.ctl")
                control.sendall(json.dumps({"id": 0, "method": command, "params": arguments}).encode())
                reply = _read_reply(control)
        except OSError as error:
            raise LabError(f"{daemon} in {self.folder} does not answer: {error}") from None
        finally:
            os.close(folder)
        if reply.get("error"):
            raise LabError(f"`ovs-appctl {command} {' '.join(arguments)}` failed: {reply['error'].strip()}")
        return str(reply["result"])

    def _start(self, daemon: Processes, *options: str) -> None:
        name = daemon.path.name

        def answers() -> bool:
            try:
                return bool(self.appctl("version", daemon=name))
            except LabError:
                return False

        command = [*self._prefix, name, "--pidfile", "-vsyslog:off", "-vconsole:info", *options]
        daemon.start(command, self.environment, answers)


def _read_reply(control: socket.socket) -> Any:
    received = b""
    while chunk := control.recv(1 << 20):
        received += chunk
        with suppress(ValueError):  # not all there yet
            return json.loads(received)
    raise ConnectionResetError("it closed the connection")
