"""The two controllers of a lab, and the faults that change which of them leads."""

import re
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from controller.lab.api import Api, ApiError, Resource
from controller.lab.lab import Lab
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.plan import MANAGEMENT
from controller.lab.processes import Processes
from controller.lab.waiting import wait_until

_AGED_FLOW = re.compile(r"(cookie=0xba\w+), duration=([\d.]+)s")


def flows_written_since(ovs: OpenVSwitch, bridges: Iterable[str], moment: float) -> list[str]:
    """The cookies of Baryon's flows that are younger than a `time.monotonic()`."""
    young = []
    for bridge in bridges:
        age = time.monotonic() - moment
        flows = _AGED_FLOW.findall(ovs.ofctl("dump-flows", bridge))
        assert flows
        young += [cookie for cookie, seconds in flows if float(seconds) < age]
    return young


class Pair:
    """`leader` and `standby` are as `settle` last found them. A fault lasts for its `with` block."""

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.apis = {name: lab.api_of(name) for name in lab.controllers}
        self.leader, self.standby = self.apis

    def close(self) -> None:
        for api in self.apis.values():
            api.http.close()

    def find_leader(self) -> Api:
        def leading() -> str | None:
            return next((name for name in self.apis if self.lab.role_of(name) == "leader"), None)

        self.leader = wait_until(leading, "a leader")
        (self.standby,) = self.apis.keys() - {self.leader}
        return self.apis[self.leader]

    def settle(self) -> None:
        """Wait for one leader, and a standby that has seen every switch hold what it wants."""
        wait_until(lambda: self.confirms(self.find_leader()), "the switches to confirm")
        wait_until(self._has_warm_standby, "the standby to be warm")

    def confirms(self, api: Api) -> bool:
        """Wait for the switches. False if the database or the lead was lost meanwhile."""
        try:
            api.converge()
        except ApiError as error:
            if error.status != 503:
                raise
            return False
        return True

    def status(self, controller: str) -> Resource:
        return dict(self.apis[controller].call("GET", "/baryon/v1/status"))

    def flows_written_since(self, moment: float) -> list[tuple[str, str]]:
        return [
            (name, cookie)
            for name, node in self.lab.nodes.items()
            for cookie in flows_written_since(
                node.ovs, ("br-int", "br-tun", *node.bridge_mappings.values()), moment
            )
        ]

    @contextmanager
    def leader_killed(self) -> Iterator[None]:
        with self._signalled(self.leader, signal.SIGKILL):
            yield

    @contextmanager
    def leader_frozen(self) -> Iterator[None]:
        with self._signalled(self.leader, signal.SIGSTOP):
            yield

    @contextmanager
    def leader_terminated(self) -> Iterator[None]:
        with self._signalled(self.leader, signal.SIGTERM) as server:
            yield
            _wait_for_end(server)

    @contextmanager
    def leader_cut_off(self) -> Iterator[None]:
        host = self.lab.controllers[self.leader].netns
        host.ip(f"link set dev {MANAGEMENT} down")
        yield
        host.ip(f"link set dev {MANAGEMENT} up")

    @contextmanager
    def handover(self) -> Iterator[None]:
        def is_granted() -> bool:
            # The leader hears of a standby that has just started at its next heartbeat.
            with suppress(ApiError):
                return bool(self.apis[self.leader].call("POST", "/baryon/v1/handover"))
            return False

        wait_until(is_granted, "a handover")
        yield

    @contextmanager
    def database_restarted(self) -> Iterator[None]:
        """As `pg_ctl restart` does it. It accepts connections again when the block begins."""
        with self._signalled("database", signal.SIGINT) as server:
            _wait_for_end(server)
        yield

    @contextmanager
    def _signalled(self, unit: str, number: signal.Signals) -> Iterator[Processes]:
        server = self.lab.units[unit].processes
        server.signal_server(number)
        yield server
        self.lab.start(unit)

    def _has_warm_standby(self) -> bool:
        self.find_leader()
        status = self.status(self.standby)
        in_step = [node["connected"] and not node["lagging"] for node in status["nodes"]]
        return status["role"] == "standby" and bool(in_step) and all(in_step)


def _wait_for_end(server: Processes) -> None:
    wait_until(lambda: not server.pids(), f"{server.path.name} to end")
