"""A machine of the lab: a folder, and unless the lab is a sandbox, a network namespace."""

import shlex
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from controller.lab.errors import LabError
from controller.lab.namespace import Namespace
from controller.lab.plan import Plan, Site
from controller.lab.processes import Processes, environment
from controller.lab.waiting import PATIENCE


class Host:
    def __init__(self, site: Site, plan: Plan, name: str, variables: Mapping[str, str] | None = None) -> None:
        self.name = name
        self.site = site
        self.plan = plan
        self.folder = site.hosts / name
        self.processes = Processes(self.folder)
        self.namespace = None if plan.sandbox else site.namespace(name)
        self.variables = dict(variables or {})

    def __repr__(self) -> str:
        return self.name

    @property
    def netns(self) -> Namespace:
        if self.namespace is None:
            raise LabError(
                f"{self.name} has no network of its own in a sandbox. "
                "As root, start a lab with: baryon lab up --datapath netdev"
            )
        return self.namespace

    def create(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if self.namespace:
            self.namespace.create()

    def remove(self) -> None:
        """Undo as much of `create` as was done, and end what runs here."""
        self.processes.kill()
        if self.namespace and self.namespace.path.exists():
            # A deleted namespace lingers, and with it the name at the cable's other end.
            self.run("ip", "link", "delete", "dev", "eth0", check=False)
            self.namespace.delete()
        shutil.rmtree(self.folder)

    def entered(self) -> AbstractContextManager[None]:
        """Sockets that this thread opens meanwhile belong to the host."""
        return self.namespace.entered() if self.namespace else nullcontext()

    def command(self, *words: str) -> list[str]:
        """The command line that runs `words` here. It goes with `environment()`."""
        return [*self.namespace.prefix, *words] if self.namespace else list(words)

    def environment(self) -> dict[str, str]:
        # Credentials for a real cloud have no business in a lab.
        marked = environment((self.processes / "commands").mark)
        return {name: value for name, value in marked.items() if not name.startswith("OS_")} | self.variables

    def spawn(self, *words: str) -> subprocess.Popen[str]:
        """Start a command in the background. It ends with its host at the latest."""
        return subprocess.Popen(
            self.command(*words),
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        with self.spawn(*words) as process:
            try:
                output, errors = process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
        if check and process.returncode:
            raise LabError(f"On {self.name}, `{shlex.join(words)}` failed: {(errors or output).strip()}")
        return subprocess.CompletedProcess(words, process.returncode, output, errors)

    def status(self) -> dict[str, str | None]:
        return {"netns": str(self.namespace.path) if self.namespace else None}


class Client(Host):
    """An operator's host. It keeps the machine's mounts, so a guest plugged from here outlives its shell."""

    def command(self, *words: str) -> list[str]:
        return ["nsenter", f"--net={self.namespace.path}", *words] if self.namespace else list(words)


class Machine(Host):
    """A host that people run anything on, so it has its own host name and resolv.conf."""

    def create(self) -> None:
        super().create()
        self.resolve_with([])

    def resolve_with(self, nameservers: list[str]) -> None:
        (self.folder / "resolv.conf").write_text("".join(f"nameserver {ip}\n" for ip in nameservers))

    def command(self, *words: str) -> list[str]:
        # `ip netns exec` has already given the command mounts of its own.
        script = 'busybox hostname "$0" && mount -n --bind "$1" /etc/resolv.conf && shift && exec "$@"'
        resolv_conf = str(self.folder / "resolv.conf")
        return [*self.netns.prefix, "unshare", "--uts", "sh", "-c", script, self.name, resolv_conf, *words]
