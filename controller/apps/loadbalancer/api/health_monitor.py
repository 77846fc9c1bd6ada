"""A pool's health monitor."""

from collections.abc import Sequence

from controller.apps.loadbalancer.api.base import PartService, octavia_paths, references
from controller.apps.loadbalancer.model import HealthMonitor, Pool
from controller.model.errors import Conflict, InvalidInput
from controller.services.validation import Values

_FOR_UDP = ("UDP-CONNECT", "TCP", "HTTP")
_FOR_TCP = ("TCP", "HTTP", "HTTPS", "TLS-HELLO", "PING")
_HTTP_DEFAULTS = {
    "http_method": "GET",
    "http_version": 1.0,
    "url_path": "/",
    "expected_codes": "200",
    "domain_name": None,
}


class HealthMonitorService(PartService[HealthMonitor]):
    model = HealthMonitor
    paths = octavia_paths("healthmonitors")

    def build(self, values: Values) -> HealthMonitor:
        pool = self.context.service(Pool).get_to_change(values["pool_id"])
        fitting = _FOR_UDP if pool.protocol == "UDP" else _FOR_TCP
        if values["type"] not in fitting:
            raise InvalidInput(
                "type", f"the monitor of a {pool.protocol} pool is one of {', '.join(fitting)}"
            )
        for other in self.tx.find(HealthMonitor, pool_id=pool.id):
            raise Conflict("DuplicateHealthMonitor", f"Pool {pool.id} already has the monitor {other.id}.")
        return self.part_of(
            pool.loadbalancer_id, _for_type(values["type"], dict.fromkeys(_HTTP_DEFAULTS) | values)
        )

    def revise(self, old: HealthMonitor, values: Values) -> HealthMonitor:
        return super().revise(old, _for_type(old.type, values))

    def derive(self, resources: Sequence[HealthMonitor]) -> Sequence[Values]:
        return [{"pools": references(monitor.pool_id)} for monitor in resources]


def _for_type(monitor_type: str, values: Values) -> Values:
    sent = [name for name in _HTTP_DEFAULTS if name in values]
    if monitor_type in ("HTTP", "HTTPS"):
        return values | {name: values[name] or _HTTP_DEFAULTS[name] for name in sent}
    for name in sent:
        if values[name]:
            raise InvalidInput(name, f"a {monitor_type} monitor sends no HTTP request")
    return values
