"""What the feature works out for itself."""

from dataclasses import dataclass

from controller.model.record import Record


@dataclass(frozen=True, slots=True, kw_only=True)
class MetadataOnly(Record):
    """A network without DHCP whose instances can ask a router for metadata. The id is the network's."""
