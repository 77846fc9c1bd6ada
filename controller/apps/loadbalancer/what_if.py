"""What what-if can judge of load balancers. It knows neither what checks would find nor what requests say."""

from functools import partial
from typing import Any

from controller.apps.loadbalancer.model import Listener, LoadBalancer, Member, Pool
from controller.model.judged import Concern, Judged
from controller.pipeline.program import View

_STATE = "admin_state_up generation"


def _its_vip(view: View, part: Any, ports: object) -> Concern:
    return Concern.of_port(view.need(LoadBalancer, getattr(part, "loadbalancer_id", part.id)).vip_port_id)


_judged = partial(Judged, concerns=_its_vip)

JUDGED = [
    _judged(LoadBalancer, _STATE, plain="vip_address additional_vips"),
    _judged(Listener, f"{_STATE} default_pool_id allowed_cidrs"),
    _judged(Pool, f"{_STATE} lb_algorithm session_persistence", plain="session_persistence"),
    _judged(Member, f"{_STATE} weight backup spellings", plain="address monitor_address spellings"),
]
