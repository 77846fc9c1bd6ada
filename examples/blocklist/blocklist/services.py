"""The rules of the API. A request is one transaction, and one that raises writes nothing."""

from blocklist.model import BlockedPort, Blocklist
from controller.model.errors import Conflict, InvalidInput
from controller.model.port import Port
from controller.services.service import Addon, Service
from controller.services.validation import Values
from controller.settings import PluginSettings


class BlocklistSettings(PluginSettings):
    section = "blocklist"
    most_prefixes: int = 100


class BlocklistService(Service[Blocklist]):
    model = Blocklist
    paths = ("/v2.0/blocklists",)
    extensions = (("blocklist", "Blocklists"),)

    def release(self, resource: Blocklist) -> None:
        for port in self.tx.find(BlockedPort, blocklist_id=resource.id):
            raise Conflict("BlocklistInUse", f"Port {port.id} uses blocklist {resource.id}.")

    def checked(self, blocklist: Blocklist) -> Blocklist:
        if len(blocklist.prefixes) > (most := self.settings.of(BlocklistSettings).most_prefixes):
            raise InvalidInput("prefixes", f"a blocklist has at most {most}")
        return blocklist


class PortBlocklist(Addon[BlockedPort]):
    model = BlockedPort

    def revise(self, resource: Port, old: BlockedPort | None, values: Values) -> BlockedPort:
        if values.get("blocklist_id"):
            self.context.service(Blocklist).get(values["blocklist_id"])  # only one that the caller sees
        return super().revise(resource, old, values)
