"""The ways in which only routers look ports up."""

from controller.model.port import Port
from controller.pipeline.addresses import without_host_prefix
from controller.pipeline.indexes import addresses_of
from controller.pipeline.program import Index


def _may_forward(port: Port) -> bool:
    pairs = (without_host_prefix(pair.ip_address) for pair in port.allowed_address_pairs)
    return port.may_change_mac or any("/" in each for each in pairs)


# A set with one member or none: whether a guest on the network may send from addresses that are others'.
FORWARDERS = Index(Port, lambda port: [port.network_id] if _may_forward(port) else [], lambda port: "some")
PORTS_AT = Index(Port, lambda port: {(port.network_id, address) for address in addresses_of(port)})
