"""Trunks, and the ports that are in them."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from controller.model.declaration import NOBODY, USER, attribute, declare
from controller.model.derived import Verdict
from controller.model.network import HIGHEST_SEGMENT_ID
from controller.model.port import Port
from controller.model.quota import give_quota
from controller.model.record import Record
from controller.model.resource import DOWN, Resource
from controller.model.values import ANY_CASE, NULL_IS_EMPTY, Id, Integer, Text, closed

SUBPORT_OWNER = "trunk:subport"
DEGRADED = "DEGRADED"
HIGHEST_VLAN = HIGHEST_SEGMENT_ID["vlan"]


@closed
@dataclass(frozen=True, slots=True)
class Subport:
    """A request to remove one needs only the port. With `inherit`, the id is that of its VLAN network."""

    port_id: Id
    segmentation_type: Annotated[Literal["vlan", "inherit"], ANY_CASE] | None = None
    segmentation_id: Integer | None = None


Subports = Annotated[tuple[Subport, ...], Field(max_length=HIGHEST_VLAN), NULL_IS_EMPTY]


@dataclass(frozen=True, slots=True)
class SubportDetails:
    port_id: str
    segmentation_type: str
    segmentation_id: int
    mac_address: str


@dataclass(frozen=True, slots=True)
class TrunkDetails:
    trunk_id: str
    sub_ports: tuple[SubportDetails, ...]


@declare("trunk", unique=(("port_id",),))
class Trunk(Resource):
    name: Text = attribute("", create=USER, update=USER, indexed=True)
    # False only keeps it and its subports from being added or removed.
    admin_state_up: bool = attribute(True, create=USER, update=USER)
    port_id: Id = attribute(create=USER, required=True, references="ports")
    status: str = attribute(DOWN)
    status_reason: str = attribute("")

    class Unstored:
        sub_ports: Subports = attribute((), create=USER)


give_quota(Trunk, 500)


@declare("trunk_port", extends=Port)
class TrunkPort(Record):
    """A trunk's parent, or one of its subports. The id is the port's.

    Each has a record of its own, so that one more costs the same however many the trunk has.
    """

    trunk_id: str | None = attribute(None, read=NOBODY, references="trunks", indexed=True)
    # 0 for the parent.
    vlan: int = attribute(0, read=NOBODY)

    class Unstored:
        trunk_details: TrunkDetails | None = attribute()


@dataclass(frozen=True, slots=True, kw_only=True)
class FailedSubport(Record):
    """A subport that is enabled, and that its parent's node does not carry. The id is the port's."""

    trunk_id: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TrunkVerdict(Verdict):
    def applied_to(self, resource: Any) -> Any:
        return replace(resource, status=self.status, status_reason=self.reason)


def parent_is(status: str) -> str:
    """The reason of a trunk whose parent does not work. A project is not told of nodes."""
    return f"its parent port is {status}"
