"""The true statuses of services and connections, with reasons that their project may read."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from baryon_plugins.vpn.flows.daemon import DAEMON
from baryon_plugins.vpn.model import IPsecSiteConnection, VPNService
from controller.model.derived import LivePort, Verdict
from controller.model.placement import Attachment
from controller.model.port import Port
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.router import Router
from controller.model.shim import NamespaceState
from controller.pipeline.health import is_dead, is_down, why_in_error
from controller.pipeline.ports import why_closed
from controller.pipeline.program import View, rule
from controller.pipeline.shims import has_live_shim

_NO_SHIM = (
    "its router's gateway node has no shim that answers. "
    "A tunnel that was up goes on, with the key and settings that it had"
)
# By the shim's word for a connection's state.
_WHY_DOWN = {
    "connecting": "it is connecting",
    "waiting": "it waits for the peer to call",
    "silent": "no answer from the peer",
    "unresolved": "the peer's name does not resolve",
    "key": "authentication failed: the two ends differ in their pre-shared key or ids",
    "id": "authentication failed: the peer's id is not peer_id",
    "ike": "no common proposal: the IKE policies differ, or the peer has no such connection enabled",
    "esp": "no common proposal: the two ends differ in their IPsec policies",
    "selectors": "the two ends differ in their subnets",
    "algorithm": "strongSwan on its node lacks an algorithm of its policies",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class VpnVerdict(Verdict):
    def applied_to(self, resource: Any) -> Any:
        return replace(resource, status=self.status, status_reason=self.reason)


def _why_not_running(view: View, service: VPNService) -> tuple[str, str] | None:
    """A status and its reason."""
    port = view.need(Port, service.port_id or "")
    if not service.admin_state_up:
        return DOWN, "the service is disabled"
    if not view.need(Router, service.router_id).admin_state_up:
        return DOWN, "its router is disabled"
    if (attachment := view.get(Attachment, port.id)) is None:
        return DOWN, "its router has no gateway node"
    if is_dead(view, node_id := attachment.node_id) or is_down(view, node_id):
        return DOWN, "its router's gateway node does not answer"
    if not has_live_shim(view, node_id):
        return ERROR, _NO_SHIM
    if why_closed(view, port, node_id):
        return DOWN, "its port on the external network is closed"
    if reason := why_in_error(view, service.id):
        return ERROR, reason
    if (state := view.get(NamespaceState, port.id)) and state.current and state.problem:
        return ERROR, f"the shim of its router's gateway node says: {state.problem}"
    return None


def _is_applied(view: View, state: NamespaceState) -> bool:
    return state.current and view.need(LivePort, state.id).node_id == state.node_id


@rule(Verdict, VPNService)
def service_verdict(view: View, service_id: str) -> Verdict | None:
    service, verdict = view.need(VPNService, service_id), partial(VpnVerdict, id=service_id, model=VPNService)
    if fault := _why_not_running(view, service):
        return verdict(status=fault[0], reason=fault[1])
    state = view.need(NamespaceState, service.port_id or "")
    if _is_applied(view, state) and any(section == DAEMON for section, _, _ in state.statuses):
        return verdict(status=ACTIVE, node_id=state.node_id)
    return None


@rule(Verdict, IPsecSiteConnection)
def connection_verdict(view: View, connection_id: str) -> Verdict | None:
    """None while a change is on its way, so the status stays."""
    connection = view.need(IPsecSiteConnection, connection_id)
    service = view.need(VPNService, connection.vpnservice_id)
    verdict = partial(VpnVerdict, id=connection_id, model=IPsecSiteConnection)
    if not connection.admin_state_up:
        return verdict(status=DOWN, reason="it is disabled")
    if fault := _why_not_running(view, service):
        return verdict(status=fault[0], reason=fault[1])
    if reason := why_in_error(view, connection_id):
        return verdict(status=ERROR, reason=reason)
    if not _is_applied(view, state := view.need(NamespaceState, service.port_id or "")):
        return None
    if reason := state.refused.get(connection_id):
        return verdict(status=ERROR, reason=reason)
    said = next((status for _, item, status in state.statuses if item == connection_id), "connecting")
    word, _, detail = said.partition(" ")
    if word == "up":
        reason = detail and f"the peer has not agreed to a tunnel from {detail}"
        return verdict(status=ACTIVE, reason=reason, node_id=state.node_id)
    reason = _WHY_DOWN.get(word, word)
    if detail:
        reason += f"; with the last caller, {_WHY_DOWN.get(detail, detail)}"
    return verdict(status=ERROR if word == "algorithm" else DOWN, reason=reason)
