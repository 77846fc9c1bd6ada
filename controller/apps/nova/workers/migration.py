"""Tells the rules when a migrating guest has spoken at its destination."""

from controller.apps.nova.flows import MIGRATION_TARGETS, Migration
from controller.model.record import RecordKey
from controller.model.reports import MigrationSignal
from controller.pipeline.packet_ins import PacketIn
from controller.workers import Worker


class MigrationWatch(Worker):
    answers = tuple(Migration)

    async def run(self) -> None:
        self.review_all(MigrationSignal)

    def answer(self, packet: PacketIn, project_id: str) -> None:
        for port_id in self.view.find(MIGRATION_TARGETS, (packet.node_id, packet["source"])):
            self.window.tell(
                {(MigrationSignal, port_id): MigrationSignal(id=port_id, node_id=packet.node_id)}
            )

    def review(self, changed: set[RecordKey]) -> None:
        """By now the port's attachment remembers it, and a later migration must not."""
        self.window.tell({key: None for key in changed if key[0] is MigrationSignal and self.view.get(*key)})
