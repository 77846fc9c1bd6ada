"""The table that leads to a metadata server, and why it drops a request."""

from functools import partial

from controller.pipeline.drops import DropReason
from controller.pipeline.table import Bridge, declare


class MetadataReason(DropReason):
    NO_METADATA = (
        "it asks for metadata from an address that is not its port's, or on a network with no server"
    )


_int = partial(declare, Bridge.INTEGRATION)

# fmt: off
METADATA_SERVER = _int(
    33, "metadata_server", "Address the request to one of its network's servers",
    matches="network eth_dst", sets="eth_dst", leads_to="switch", miss=MetadataReason.NO_METADATA)
# fmt: on
