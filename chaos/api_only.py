"""A process with `--api-only` beside the pair, and its faults."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from controller.lab.api import Api
from controller.lab.control_plane import Controller
from controller.lab.errors import LabError
from controller.lab.lab import Lab
from controller.lab.plan import MANAGEMENT
from controller.lab.waiting import wait_until


class ApiOnly:
    def __init__(self, lab: Lab, cleanup: ExitStack) -> None:
        plan = replace(lab.plan, environment=lab.plan.environment | {"BARYON_API_ONLY": "true"})
        # The next number is that of the controller on a copy.
        self.host = Controller(lab.site, plan, len(lab.controllers) + 2)
        self.host.build(lab.wires)
        self.api = Api(self.host.url, lab.mgmt)
        cleanup.enter_context(self.api.http)

    @contextmanager
    def signalled(self, number: signal.Signals) -> Iterator[None]:
        self.host.server.signal_server(number)
        yield
        self.host.start()

    @contextmanager
    def cut_off(self) -> Iterator[None]:
        self.host.netns.ip(f"link set dev {MANAGEMENT} down")
        yield
        self.host.netns.ip(f"link set dev {MANAGEMENT} up")

    def await_leader(self) -> None:
        """It must be ready again, and have found whoever leads now."""

        def relays() -> bool:
            with suppress(LabError):
                self.api.converge()
                return self.api.answers("/readyz")
            return False

        wait_until(relays, "the API-only process to reach the leader")
