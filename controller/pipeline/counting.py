"""Counters for kinds of traffic, which what-if asks for while it listens. They change no packet's way."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from controller.model.derived import LivePort
from controller.model.record import Record
from controller.pipeline import tables as t
from controller.pipeline.actions import Conjunction, assign
from controller.pipeline.audience import Audience, Parcel, node
from controller.pipeline.fields import Masked
from controller.pipeline.filters import READ_ACL_FIELDS, begin
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.stages import TO_GUEST, stage
from controller.pipeline.table import Bridge, declare
from controller.pipeline.traffic import ETH_TYPES

_PORTS, _PEERS, _SERVICES = range(3)
_ORDER = 10
_table = partial(
    declare,
    Bridge.INTEGRATION,
    plugin="counting",
    matches="conjunction guest ingress eth_type address protocol service",
)
_ALLOWED = _table(
    214, "count_allowed", "For what-if: count what a port's groups allow", leads_to="allowed", miss="allowed"
)
_OPEN = _table(
    215, "count_open", "For what-if: count what reaches an open port", leads_to="deliver", miss="deliver"
)
# By whether the port is filtered.
_STAGES = {
    True: stage(_ALLOWED, before=t.ALLOWED, order=_ORDER),
    False: stage(_OPEN, before=TO_GUEST, order=_ORDER),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Counted:
    """The connections of some ports with some peers. For open ports, only what comes in."""

    number: int = 0
    port_ids: tuple[str, ...]
    filtered: bool
    ingress: bool
    version: int
    peers: tuple[str, ...]
    # Each is a protocol and a server's port.
    services: tuple[tuple[Masked, Masked], ...]

    @property
    def size(self) -> int:
        return len(self.port_ids) + len(self.peers) + len(self.services)


@dataclass(frozen=True, slots=True, kw_only=True)
class Counting(Record):
    kinds: tuple[Counted, ...]


def audience_of(counting: Counting, filtered: bool) -> Audience:
    return Audience("counting", f"{counting.id}/{filtered}")


def counting_flow(kind: Counted) -> Flow:
    where = _STAGES[kind.filtered]
    return Flow(where.table, Match(conjunction=kind.number), where.onward)


@app(Counting)
def count_traffic(view: View, counting: Counting) -> Iterator[Parcel]:
    for kind in counting.kinds:
        where, nodes, eth_type = (
            _STAGES[kind.filtered],
            audience_of(counting, kind.filtered),
            ETH_TYPES[kind.version],
        )
        port, peer, service = (
            Conjunction(kind.number, each, clauses=3) for each in (_PORTS, _PEERS, _SERVICES)
        )
        for live in filter(None, (view.get(LivePort, each) for each in kind.port_ids)):
            if kind.filtered:
                diversion = where.divert(Match(guest=live.key, flooded=False))
            else:
                read = *assign(guest=live.key), *begin(arriving=True), *READ_ACL_FIELDS
                diversion = where.divert(Match(target=live.key, eth_type=eth_type), *read)
            own = Flow(where.table, Match(guest=live.key, ingress=kind.ingress), port)
            yield node(live.node_id).gets(nodes, *diversion, own)
        yield nodes.gets(counting_flow(kind))
        for address in kind.peers:
            yield nodes.gets(Flow(where.table, Match(eth_type=eth_type, address=address), peer))
        for protocol, number in kind.services:
            yield nodes.gets(Flow(where.table, Match(protocol=protocol, service=number), service))
