"""The PostgreSQL of a lab with two controllers."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from controller.lab.errors import LabError
from controller.lab.host import Host
from controller.lab.plan import MANAGEMENT, MANAGEMENT_SUBNET, Plan, Site, address_in
from controller.lab.processes import Processes, run
from controller.lab.wires import Wires

_PORT = 5432
_NOBODY = "65534"


class _Cluster(Processes):
    """PostgreSQL's children write their titles over their environment, but all work in its data folder."""

    def _owns(self, pid: int) -> bool:
        with suppress(OSError):
            process = Path(f"/proc/{pid}")
            if (process / "cwd").readlink() == self.path and (process / "exe").readlink().name == "postgres":
                return True
        return super()._owns(pid)

    def server_pid(self) -> int | None:
        return Processes(self.path).server_pid()


def kill_cluster(site: Site) -> None:
    _Cluster(site.hosts / "database" / "postgresql").kill()


class Database(Host):
    def __init__(self, site: Site, plan: Plan) -> None:
        super().__init__(site, plan, "database")
        self.address = address_in(MANAGEMENT_SUBNET, 10)
        self.server = _Cluster(self.folder / "postgresql")
        self._replica = self.folder / "replica"
        self._host = "127.0.0.1" if plan.sandbox else str(self.address.ip)
        self._port = plan.ports.get("database", _PORT)
        self.url = f"postgresql://baryon@{self._host}:{self._port}/postgres"

    def build(self, wires: Wires) -> None:
        self.create()
        if self.namespace:
            wires.connect(self, MANAGEMENT, MANAGEMENT, str(self.address))
        options = ("-U", "baryon", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        run(*_program("initdb"), "-D", str(self.server.path), *options)
        (self.server.path / "pg_hba.conf").write_text("host all,replication baryon samenet trust\n")
        self.start()

    def start(self) -> None:
        if not self.server.pids():
            # PostgreSQL takes a killed server for alive until init has reaped it.
            (self.server.path / "postmaster.pid").unlink(missing_ok=True)
        listen = ("-h", self._host, "-p", str(self._port))
        # Shared memory that is plain files in the folder goes with it, however the server ends.
        private = ("-k", "", "-c", "dynamic_shared_memory_type=mmap")
        command = self.command(*_program("postgres"), "-D", str(self.server.path), *listen, *private)
        ready = (*_program("pg_isready"), "-q", "-U", "baryon", *listen)
        self.server.start(command, {}, lambda: self.run(*ready, check=False).returncode == 0)

    def skip_fsync(self) -> None:
        """A killed server still loses nothing, and does not sync each of its files before it recovers."""
        self._psql("ALTER SYSTEM SET fsync = off", "SELECT pg_reload_conf()")

    def make_replica(self) -> None:
        """One that hears nothing of what is written from now on."""
        options = ("--checkpoint=fast", "--no-sync", "--no-manifest")
        self.run(*_program("pg_basebackup"), "-d", self.url, "-D", str(self._replica), *options)
        (self._replica / "standby.signal").touch()

    def fail_over(self) -> None:
        """The server is lost, and the replica is promoted at its address."""
        self.server.kill()
        shutil.rmtree(self.server.path)
        self._replica.rename(self.server.path)
        self.start()
        self._psql("SELECT pg_promote()")

    def _psql(self, *statements: str) -> None:
        self.run(*_program("psql"), "-X", *(f"--command={each}" for each in statements), self.url)


def postgresql_programs() -> Path:
    """The folder of the newest version that Debian has installed, or else of the one on the PATH."""
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    if initdb := max(installed, key=lambda path: float(path.parts[-3]), default=shutil.which("initdb")):
        return Path(initdb).resolve().parent
    raise LabError("A lab with two controllers needs PostgreSQL. Install it with: apt-get install postgresql")


def _program(name: str) -> list[str]:
    """PostgreSQL refuses root. In a user namespace root is nobody, and still reaches the lab's folder."""
    # With an IPC namespace too, so that a killed server leaves no shared memory behind.
    as_nobody = ("unshare", "--ipc", "--map-user", _NOBODY)
    return [*(as_nobody if os.geteuid() == 0 else ()), str(postgresql_programs() / name)]
