"""A tenant's trace to or from an outside address must not become a look into another project."""

from collections.abc import Iterable, Iterator

from controller.debug.names import Names
from controller.debug.trace.paths import TracedPath
from controller.debug.trace.request import TraceRequest, is_known, not_yours
from controller.model.network import Network
from controller.model.port import TENANT_SERVICE_OWNERS, Port
from controller.model.router_port import role_of
from controller.pipeline import fields as f


def keep_to_own(names: Names, request: TraceRequest, paths: Iterable[TracedPath]) -> None:
    """Refuse it if routes lead to a network or an instance that the tenant may not see."""
    own = request.sender.port, request.target
    for path in paths if request.outside else ():
        receiver = path.receiver.port if path.receiver else None
        crossed = (each for each in _networks(names, path) if not each.external)
        if (receiver and not _is_own(names, receiver)) or not all(is_known(names, n, own) for n in crossed):
            raise not_yours(request.outside)


def _networks(names: Names, path: TracedPath) -> Iterator[Network]:
    """Those that it is on, and those that a router has chosen for it."""
    networks = (names.by_key(Network, key) for key in {visit.packet[f.NETWORK] for visit in path.visits})
    yield from filter(None, networks)
    exits = (names.by_key(Port, key) for key in {visit.packet[f.EXIT] for visit in path.visits})
    yield from (names.view.need(Network, port.network_id) for port in exits if port)


def _is_own(names: Names, port: Port) -> bool:
    is_for_another = role_of(port.device_owner) or port.device_owner in TENANT_SERVICE_OWNERS
    return names.sees((is_for_another and names.by_id(port.device_id)) or port)
