"""Where a packet is dropped, in a tenant's terms: at which port, router or network."""

from controller.debug.names import Names
from controller.debug.trace.causes import why_down
from controller.debug.trace.paths import TracedPath
from controller.debug.trace.request import TraceRequest
from controller.debug.trace.steps import Named
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.resource import Resource
from controller.model.router import Router
from controller.model.router_port import role_of
from controller.pipeline import fields as f


def drop_site(names: Names, request: TraceRequest, path: TracedPath) -> Named | None:
    """None if the reader may not see it."""
    site = _site(names, request, path)
    if isinstance(site, Port) and role_of(site.device_owner):
        site = names.by_id(site.device_id)
    if isinstance(site, FloatingIp):
        site = names.view.get(Router, site.router_id or "") or names.view.get(
            Network, site.floating_network_id
        )
    return Named.of(site) if site and names.sees(site) else None


def _site(names: Names, request: TraceRequest, path: TracedPath) -> Resource | None:
    if path.receiver:
        return path.receiver.port or path.receiver.network
    for port in (path.sender.port, request.target):
        if port and why_down(names, port) == path.why:
            return port
    if not path.visits:
        has_no_route = path.why and path.why.reason == "no_route"
        return (has_no_route and path.sender.port) or path.sender.network
    last = path.visits[-1]
    drops = last.flow.sources if last.flow and last.flow.reason else ()
    owner = names.by_id(drops[0].origin.resource_id) if drops else None
    if isinstance(owner, Port | Router | FloatingIp):
        return owner
    target = names.by_key(Port, last.packet[f.TARGET])
    if target and target.device_owner in TENANT_SERVICE_OWNERS:
        return target
    router, network = (
        names.by_key(Router, last.packet[f.ROUTER]),
        names.by_key(Network, last.packet[f.NETWORK]),
    )
    return router or (names.by_key(Port, last.packet[f.GUEST]) if drops else None) or network
