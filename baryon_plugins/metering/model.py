"""Labels, their rules, and what has been counted for them."""

from ipaddress import ip_network
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from controller.model.declaration import ADMIN, attribute, declare
from controller.model.record import Record
from controller.model.resource import Bare
from controller.model.values import ANY_CASE, BLANK_IS_NULL, NULL_IS_BLANK, Cidr, Id, Prefix, Text

INGRESS, EGRESS = DIRECTIONS = "ingress", "egress"
# An address alone stands for itself.
_Block = Annotated[Prefix, AfterValidator(lambda text: str(ip_network(text, strict=False)))]
_AnyPrefix = Annotated[_Block | None, BLANK_IS_NULL]


@declare("metering_label")
class MeteringLabel(Bare):
    name: Text = attribute("", create=ADMIN, indexed=True)
    description: Annotated[str, Field(max_length=1024), NULL_IS_BLANK] = attribute("", create=ADMIN)
    # It counts for every project's routers, and not only for its own project's.
    shared: bool = attribute(False, create=ADMIN)

    class Unstored:
        ingress_packets: int = attribute()
        ingress_bytes: int = attribute()
        egress_packets: int = attribute()
        egress_bytes: int = attribute()


@declare("metering_label_rule")
class MeteringLabelRule(Bare):
    part_of = ("metering_label_id",)
    metering_label_id: Id = attribute(create=ADMIN, required=True, references="metering_labels")
    direction: Annotated[Literal["ingress", "egress"], ANY_CASE] = attribute(create=ADMIN, required=True)
    excluded: bool = attribute(False, create=ADMIN)
    # Despite its name, Neutron matches it against the address inside the cloud.
    remote_ip_prefix: Cidr | None = attribute(None, create=ADMIN, accepts=_AnyPrefix)
    source_ip_prefix: Cidr | None = attribute(None, create=ADMIN, accepts=_AnyPrefix)
    destination_ip_prefix: Cidr | None = attribute(None, create=ADMIN, accepts=_AnyPrefix)

    @property
    def source(self) -> str | None:
        return self.source_ip_prefix or (self.remote_ip_prefix if self.direction == EGRESS else None)

    @property
    def destination(self) -> str | None:
        return self.destination_ip_prefix or (self.remote_ip_prefix if self.direction == INGRESS else None)


@declare("metering_total")
class Total(Record):
    """What every node has ever counted for a label, in one direction."""

    label_id: str = attribute(references="metering_labels")
    direction: str = attribute()
    packets: int = attribute(0)
    bytes: int = attribute(0)


@declare("metering_reading")
class Reading(Record):
    """One node's counter, as it was when it was last added to its total."""

    label_id: str = attribute(references="metering_labels")
    direction: str = attribute()
    node_id: str = attribute(indexed=True)
    packets: int = attribute()
    bytes: int = attribute()
    # The flow's age in seconds, and the controller's clock before it asked and once it had the answer.
    age: float = attribute()
    asked_at: float = attribute()
    answered_at: float = attribute()


def total_id(label_id: str, direction: str) -> str:
    return f"{label_id}/{direction}"
