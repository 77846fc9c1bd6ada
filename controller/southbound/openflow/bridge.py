"""What the controller can ask of a connected bridge."""

from collections.abc import Container, Iterable, Iterator, Sequence, Set
from itertools import chain, compress, islice
from operator import attrgetter, not_
from typing import Any

from os_ken.ofproto import ofproto_v1_5 as ofp
from os_ken.ofproto import ofproto_v1_5_parser as parser

from controller.pipeline.actions import Action
from controller.pipeline.audience import Meter, MeterCounters
from controller.southbound.openflow import cookies, extensions, messages
from controller.southbound.openflow.connection import Connection, Refused
from controller.southbound.openflow.encoder import DIGEST_KEY, encode_actions
from controller.southbound.openflow.extensions import PROTOCOL
from controller.southbound.openflow.messages import ANY_XID, EncodedFlow, ready
from controller.southbound.openflow.packets import packet_out
from controller.southbound.openflow.plain import is_plain
from controller.turns import take_turn

_FLOWS_A_WRITE, _BLOCKS_A_WRITE = 500, 10
# For more flows than this, a look at each costs more than a round trip.
_FEW_FLOWS = 16
_ANY_XIDS = range(ANY_XID, ANY_XID + 1)
_PORT_NAME_BYTES = 15
# Lets flows see the ports in a first fragment.
_FRAGMENTS_NX_MATCH = 3
_NOT_LEARNED = cookies.OURS ^ cookies.LEARNED
_ANYWHERE = ofp.OFPTT_ALL, ofp.OFPP_ANY, ofp.OFPG_ANY
_COUNT_FLOWS = messages.serialize(
    parser.OFPAggregateStatsRequest(
        PROTOCOL, 0, *_ANYWHERE, cookies.OURS & _NOT_LEARNED, _NOT_LEARNED, parser.OFPMatch()
    ),
    ANY_XID,
)


def short_name(port_name: str) -> bytes:
    """As much of it as OpenFlow has room for."""
    return port_name.encode()[:_PORT_NAME_BYTES]


class BridgeLink:
    def __init__(self, connection: Connection, node_id: str, name: str) -> None:
        self.connection, self.node_id, self.name = connection, node_id, name
        self.is_master = False

    @classmethod
    async def identify(cls, connection: Connection) -> "BridgeLink | None":
        """Baryon's bridges describe themselves as `baryon:NODE_ID:NAME`."""
        reply, *_ = await connection.request(ready(parser.OFPDescStatsRequest, 0))
        # Not parsed, since it may come from anything at all.
        description = reply[-ofp.DESC_STR_LEN :].rstrip(b"\0")
        match description.decode(errors="replace").split(":", 2):
            case ["baryon", node_id, name]:
                return cls(connection, node_id, name)
        return None

    async def take_role(self, generation: int, master: bool) -> None:
        """A switch refuses an older generation than it has seen, and makes its last master a slave."""
        role = ofp.OFPCR_ROLE_MASTER if master else ofp.OFPCR_ROLE_SLAVE
        await self.connection.request(ready(parser.OFPRoleRequest, role, 0, generation))
        self.is_master = master

    async def generation(self) -> int:
        """The latest that the switch has seen."""
        ask = ready(parser.OFPRoleRequest, ofp.OFPCR_ROLE_NOCHANGE, 0, 0)
        reply, *_ = await self.connection.request(ask)
        return int(messages.parse(reply).generation_id)

    async def digest(self) -> int | None:
        """The cookie of the flow that sums up the others, if there is one."""
        flows = messages.dumped_flows(await self.dump_table(DIGEST_KEY[0]))
        return next((flow.cookie for flow in flows if flow.key == DIGEST_KEY), None)

    async def count_flows(self) -> int:
        """Without those that the switch has learned."""
        return messages.flow_count((await self.connection.request(_COUNT_FLOWS))[0])

    def show_first_fragments(self) -> None:
        self.connection.send(ready(parser.OFPSetConfig, _FRAGMENTS_NX_MATCH, ofp.OFPCML_NO_BUFFER))

    async def port_numbers(self) -> dict[int, bytes]:
        """Each name is as `short_name` gives it."""
        replies = await self.connection.request(ready(parser.OFPPortDescStatsRequest, 0, ofp.OFPP_ANY))
        return dict(chain.from_iterable(map(messages.cut_into_ports, replies)))

    async def _dump(self, **filters: Any) -> list[bytes]:
        return await self.connection.request(ready(parser.OFPFlowDescStatsRequest, **filters))

    async def dump(self, only_ours: bool) -> list[bytes]:
        """The raw replies, for `messages.dumped_flows`."""
        cookie, mask = (cookies.OURS, cookies.MARK_MASK) if only_ours else (0, 0)
        return await self._dump(cookie=cookie, cookie_mask=mask)

    async def dump_table(self, number: int) -> list[bytes]:
        return await self._dump(table_id=number)

    async def dump_drops(self) -> list[bytes]:
        cookie, mask = cookies.OURS | cookies.DROPS, cookies.MARK_MASK | cookies.DROPS
        return await self._dump(cookie=cookie, cookie_mask=mask)

    async def groups(self) -> list[int]:
        replies = await self.connection.request(ready(parser.OFPGroupStatsRequest, 0, ofp.OFPG_ALL))
        return [group.group_id for reply in replies for group in messages.parse(reply).body]

    async def meters(self) -> dict[int, Meter]:
        replies = await self.connection.request(ready(parser.OFPMeterDescStatsRequest, 0, ofp.OFPM_ALL))
        return {meter.number: meter for reply in replies for meter in messages.cut_into_meters(reply)}

    async def meter_counters(self, number: int) -> MeterCounters | None:
        reply, *_ = await self.connection.request(parser.OFPMeterStatsRequest(PROTOCOL, 0, number))
        for each in messages.parse(reply).body:
            stopped = sum(band.packet_band_count for band in each.band_stats)
            return MeterCounters(each.packet_in_count, stopped, each.duration_sec + each.duration_nsec / 1e9)
        return None

    def delete_groups(self) -> None:
        self.connection.send(ready(parser.OFPGroupMod, ofp.OFPGC_DELETE, group_id=ofp.OFPG_ALL))

    def write_meters(self, meters: Iterable[Meter], existing: Container[int]) -> None:
        self.connection.send_all(
            messages.meter_mod(ofp.OFPMC_MODIFY if meter.number in existing else ofp.OFPMC_ADD, meter)
            for meter in meters
        )

    def delete_meter(self, number: int) -> None:
        self.connection.send(parser.OFPMeterMod(PROTOCOL, ofp.OFPMC_DELETE, meter_id=number))

    def send_packet(self, frame: bytes, actions: Iterable[Action]) -> None:
        if self.is_master:
            self.connection.offer(packet_out(self.connection.take_xids(1)[0], frame, encode_actions(actions)))

    def flush_zones(self, zones: Iterable[int]) -> None:
        self.connection.send_all(map(extensions.flush_zone, zones))

    async def delete_our_flows(self, *, keep_drops: bool = False) -> None:
        ours = messages.dumped_flows(await self.dump(only_ours=True))
        await self._delete([flow.key for flow in ours if not (keep_drops and flow.cookie & cookies.DROPS)])

    async def delete_unmetered(self, dump: list[bytes], meters: Set[int]) -> bool:
        """Delete the flows that send to the controller through a meter that is not there, if there are any.

        Such a flow finds its meter only as it is added, so adding the meter alone would limit nothing.
        """
        replies = (reply for reply in dump if not extensions.controller_meters(reply) <= meters)
        keys = [
            flow.key
            for flow in messages.dumped_flows(replies)
            if not extensions.controller_meters(flow.instructions) <= meters
        ]
        await self._delete(keys)
        return bool(keys)

    async def _delete(self, keys: Sequence[bytes]) -> None:
        if keys:
            await self.commit_with_reasons(keys, [])

    async def commit(self, deletes: Sequence[bytes], adds: Sequence[EncodedFlow]) -> bool:
        """Do all of it at once, or nothing. Returns whether it did."""
        # Most flows come with their message, and no Python code runs for those.
        packed = list(map(attrgetter("message"), adds))
        unpacked = list(compress(adds, map(not_, packed)))
        if not all(messages.fits(flow.key, flow.actions) for flow in unpacked):
            return False
        mods = chain(
            (messages.bundled_flow_mod(ANY_XID, ofp.OFPFC_DELETE_STRICT, key, 0, b"") for key in deletes),
            filter(None, packed),
            (messages.adding(flow.key, flow.cookie, flow.actions) for flow in unpacked),
        )
        return not await self._bundle(
            _joined(mods, _FLOWS_A_WRITE), _ANY_XIDS, _is_indivisible(deletes, adds)
        )

    async def load(self, blocks: Iterable[bytes]) -> bool:
        """The same for what `messages.pack` has given."""
        return not await self._bundle(_joined(iter(blocks), _BLOCKS_A_WRITE), _ANY_XIDS, False)

    async def commit_with_reasons(
        self, deletes: Sequence[bytes], adds: Sequence[EncodedFlow]
    ) -> dict[int, str]:
        """The same, with an xid for each flow. Returns why the switch rejected adds, by their index."""
        if long := [index for index, flow in enumerate(adds) if not messages.fits(flow.key, flow.actions)]:
            return dict.fromkeys(long, "it is too long")
        xids = self.connection.take_xids(len(deletes) + len(adds))
        add_xids = xids[len(deletes) :]
        numbered = _flow_mods(zip(xids, deletes, strict=False), zip(add_xids, adds, strict=True))
        errors = await self._bundle(_joined(numbered, _FLOWS_A_WRITE), xids, False)
        rejected = {xid - add_xids.start: error for xid, error in errors.items() if xid in add_xids}
        if errors and not rejected:
            raise Refused(next(iter(errors.values())))
        return rejected

    async def _bundle(self, writes: Iterator[bytes], xids: range, is_indivisible: bool) -> dict[int, str]:
        """Returns the errors, by xid."""
        connection = self.connection
        with connection.collecting_errors(xids) as errors:
            unsent = messages.OPEN_BUNDLE + next(writes, b"")
            for more in writes:
                await connection.write(unsent)
                await take_turn()
                unsent = more
            if not is_indivisible:
                await connection.barrier(after=unsent)
                unsent = b""
            try:
                await connection.request(
                    messages.DISCARD_BUNDLE if errors else messages.COMMIT_BUNDLE, after=unsent
                )
            except Refused:
                if not errors:
                    raise
        return errors


def _joined(parts: Iterator[bytes], count: int) -> Iterator[bytes]:
    while write := b"".join(islice(parts, count)):
        yield write


def _is_indivisible(deletes: Sequence[bytes], adds: Sequence[EncodedFlow]) -> bool:
    """A switch leaves out a message that it cannot read, and commits the rest.

    So any other bundle must await its errors. One flow has no rest, but for a digest, which is not believed
    after a rejection.
    """
    count = len(deletes) + len(adds) - (bool(adds) and adds[-1].key == DIGEST_KEY)
    return count <= 1 or (
        count <= _FEW_FLOWS
        and all(is_plain(flow.key, flow.actions) for flow in adds)
        and all(is_plain(key, b"") for key in deletes)
    )


def _flow_mods(
    deletes: Iterable[tuple[int, bytes]], adds: Iterable[tuple[int, EncodedFlow]]
) -> Iterator[bytes]:
    for xid, key in deletes:
        yield messages.bundled_flow_mod(xid, ofp.OFPFC_DELETE_STRICT, key, 0, b"")
    for xid, flow in adds:
        yield messages.bundled_flow_mod(xid, ofp.OFPFC_ADD, flow.key, flow.cookie, flow.actions)
