"""`divert` leads one port's packets to the table. Those that match nothing there go on by its `miss`."""

from collections.abc import Iterator

from blocklist.model import BlockedPort, Blocklist
from controller.apps.routing.families import family_of
from controller.model.derived import LivePort
from controller.pipeline.actions import Drop
from controller.pipeline.audience import Parcel, node
from controller.pipeline.drops import DropReason
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.stages import FROM_GUEST, stage
from controller.pipeline.table import Bridge, declare


class Blocked(DropReason):
    BLOCKLISTED = "its destination is on its port's blocklist"


TABLE = declare(
    Bridge.INTEGRATION,
    220,
    "blocklist",
    "Drop what a port may not send",
    matches="source eth_type ipv4_dst ipv6_dst",
    miss=FROM_GUEST.name,
    plugin="blocklist",
)
STAGE = stage(TABLE, before=FROM_GUEST, order=500)


@app(BlockedPort)
def block(view: View, blocked: BlockedPort) -> Iterator[Parcel]:
    port, blocklist = view.need(LivePort, blocked.id), view.need(Blocklist, blocked.blocklist_id or "")
    yield node(port.node_id).gets(*STAGE.divert(Match(source=port.key)))
    for prefix in blocklist.prefixes:
        match = family_of(prefix).to(prefix, source=port.key)
        yield node(port.node_id).gets(Flow(TABLE, match, Drop(Blocked.BLOCKLISTED)))
