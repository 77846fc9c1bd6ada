"""The health checks by UDP and by ping, which haproxy cannot make."""

import fcntl
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from baryon.v1.shim_pb2 import ShimGuest, ShimNamespace, ShimReport
from node_shim import prober
from node_shim.daemon import Daemon
from node_shim.daemons.haproxy import User
from node_shim.namespace import Namespace
from node_shim.service import Service
from node_shim.settings import Settings

_NAME = "probes"


class Probes(Service):
    def __init__(self, namespace: Namespace, settings: Settings) -> None:
        self.daemon, self._namespace = Daemon(namespace.folder / _NAME), namespace
        self._report = namespace.folder / f"{_NAME}.verdicts"

    def apply(self, wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> None:
        if not self.daemon.runs(config := wanted.daemons[_NAME]):
            self.daemon.configure(config, lambda path: None, self._start)

    def _start(self, config: Path) -> None:
        self.daemon.stop()
        self._report.touch()
        python = sys.executable, "-I", "-S", prober.__file__
        self._namespace.run(*python, config, self._report, self.daemon.pid_file, str(User.BALANCER))

    def statuses(self) -> Iterator[ShimReport.Status]:
        with self._report.open() as report:
            fcntl.flock(report, fcntl.LOCK_SH)
            verdicts = json.loads(report.read() or "{}")
        for member_id, why in verdicts.items():
            if why:
                yield ShimReport.Status(section=_NAME, item=member_id, status=f"DOWN: {why}")


SERVICES = (Probes,)
