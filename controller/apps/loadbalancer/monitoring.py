"""Shows the operator how tenants' members and certificates are. The metrics name none of them."""

import asyncio
import time
from collections import Counter
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from controller.apps.loadbalancer.flows.tls import Secret
from controller.apps.loadbalancer.model import Listener, LoadBalancer, Member, Pool
from controller.model.resource import ERROR, timestamp
from controller.workers import Worker, WorkerWindow

_SOON_SECONDS = 30 * 86400


def _end_of(pem: str) -> float:
    from cryptography import x509  # slow to load

    chain = x509.load_pem_x509_certificates(pem.encode())
    return min(each.not_valid_after_utc.timestamp() for each in chain)


class HealthReporter(Worker):
    shares_metrics = True

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._ends: dict[str, float] = {}

    async def run(self) -> None:
        await asyncio.Future()

    def collect(self) -> Iterator[Metric]:
        for name, every in (
            ("members", self.window.every(Member)),
            ("balancers", self.window.every(LoadBalancer)),
        ):
            family = GaugeMetricFamily(f"baryon_lb_{name}", "By operating status", labels=["status"])
            counts = Counter({"ONLINE": 0, ERROR: 0})
            counts.update(each.operating_status for each in every)
            for status, count in counts.items():
                family.add_metric([status], count)
            yield family
        soonest = min(self._certificate_ends().values(), default=None)
        meaning = "When the first of the listeners' and pools' certificates ends"
        yield GaugeMetricFamily("baryon_lb_certificate_expiry_timestamp_seconds", meaning, soonest)

    def notices(self) -> Iterator[str]:
        for member in self.window.every(Member):
            if member.operating_status == ERROR and member.status != ERROR:
                yield (
                    f"Member {member.name or member.id} ({member.address} port {member.protocol_port}) "
                    f"of load balancer {member.loadbalancer_id}, in project {member.project_id}, "
                    "fails its health check."
                )
        soon = {
            id_: end for id_, end in self._certificate_ends().items() if end < time.time() + _SOON_SECONDS
        }
        users: list[Listener | Pool] = (
            [*self.window.every(Listener), *self.window.every(Pool)] if soon else []
        )
        for user in users:
            if ends := [soon[name.file] for name in user.secrets if name.file in soon]:
                yield (
                    f"A certificate of {type(user).__name__.lower()} {user.name or user.id}, in project "
                    f"{user.project_id}, is valid until {timestamp(min(ends))}."
                )

    def _certificate_ends(self) -> dict[str, float]:
        """A secret never changes, so each is read once."""
        held = (each for each in self.window.every(Secret) if "BEGIN CERTIFICATE" in each.pem)
        self._ends = {each.id: self._ends.get(each.id) or _end_of(each.pem) for each in held}
        return self._ends
