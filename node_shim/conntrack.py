"""How full the node's connection table is. Neither OpenFlow nor OVSDB tells the controller."""

import socket
import subprocess
import time
from pathlib import Path
from typing import NoReturn

from baryon.v1.shim_pb2 import ShimReport

_READ_SECONDS = 5.0
_KERNEL = Path("/proc/sys/net/netfilter")
# The userspace datapath has a table of its own, and an interface of this name.
_USERSPACE = "ovs-netdev"


class ConntrackGauge:
    def __init__(self) -> None:
        # None while it cannot be read, as when the switch is down.
        self.latest: ShimReport.Conntrack | None = None

    def run(self) -> NoReturn:
        while True:
            try:
                entries, limit = _read()
                self.latest = ShimReport.Conntrack(entries=entries, limit=limit)
            except (OSError, ValueError, subprocess.SubprocessError):
                self.latest = None
            time.sleep(_READ_SECONDS)


def _read() -> list[int]:
    try:
        socket.if_nametoindex(_USERSPACE)
    except OSError:
        return [int((_KERNEL / f"nf_conntrack_{name}").read_text()) for name in ("count", "max")]
    commands = (
        ["ovs-appctl", f"dpctl/ct-get-{name}", f"netdev@{_USERSPACE}"] for name in ("nconns", "maxconns")
    )
    return [int(subprocess.check_output(each, stderr=subprocess.DEVNULL, timeout=5)) for each in commands]
