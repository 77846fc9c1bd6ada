"""What is left out may go on running, so disabled resources hold its addresses and segments."""

import uuid
from dataclasses import dataclass

from controller.importing.report import Item
from controller.model.values import Text
from controller.services.validation import Values, parse


@dataclass(frozen=True)
class Reservation:
    kind: str
    item: Item
    # The part of the item that names one address, segment or prefix.
    part: Item

    @property
    def id(self) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, ascii((self.item["id"], sorted(self.part.items())))))

    @property
    def what(self) -> str:
        held = self.part.get("ip_address") or self.part.get("cidr")
        return held or " ".join(str(value) for value in self.part.values() if value)

    @property
    def holder_values(self) -> Values:
        name = parse(Text, f"reserved for {self.kind} {self.item['id']}"[:255], "id")
        return {"id": self.id, "name": name, "admin_state_up": False}
