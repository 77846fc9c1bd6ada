"""What allowed address pairs mean for the rest of a network."""

from controller.model.port import Port
from controller.pipeline.addresses import without_host_prefix
from controller.pipeline.program import Index, View

_PAIRED = Index(
    Port,
    lambda port: [
        (port.network_id, without_host_prefix(pair.ip_address)) for pair in port.allowed_address_pairs
    ],
    lambda port: port.network_id,
)


def is_movable(view: View, network_id: str, address: str) -> bool:
    """Whether a pair names exactly this address, so that only the guests know who holds it.

    A wider prefix does not count: one appliance with 0.0.0.0/0 would make the whole network movable.
    """
    return bool(view.find(_PAIRED, (network_id, address)))
