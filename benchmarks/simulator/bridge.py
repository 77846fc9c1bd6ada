"""As much of an OpenFlow 1.5 bridge as a controller needs: roles, bundles, meters and dumps."""

import asyncio
import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import cast

from os_ken.ofproto import ofproto_v1_5 as ofp

from controller.southbound.openflow import cookies

# What a sandbox's Open vSwitch takes.
_WAKE_SECONDS, _LOAD_SECONDS, _DUMP_SECONDS = 300e-6, 20e-6, 3e-6

_HEADER = struct.Struct("!BBHI")
_BUNDLE_HEADER = 16
_FLOW_MOD = struct.Struct("!8x8s8xBB4x2s16x2xH")
_FLOW_MOD_SIZE = 48
_FLOW_REQUEST = struct.Struct("!16xB15xQQ")
_ROOM_IN_A_REPLY = 0xFFFF - 16
# A duration of zero, and no counts.
_STATISTICS = struct.pack("!2xHHBB8x", 16, 0x8002, 0, 8)

# A flow's table, its priority and match, and its entry in a dump. None stands for its deletion.
_Change = tuple[int, bytes, bytes | None]


class _Changes(dict[bytes, _Change]):
    """By bundled flow-mod. Most flows go to many switches, and are parsed and held once for all."""

    def __missing__(self, message: bytes) -> _Change:
        mod = message[_BUNDLE_HEADER:]
        cookie, table, command, priority, match_length = _FLOW_MOD.unpack_from(mod)
        end = _FLOW_MOD_SIZE + (match_length + 7 & -8)
        match, entry = mod[_FLOW_MOD_SIZE:end], None
        if command == ofp.OFPFC_ADD:
            tail = match + _STATISTICS + mod[end:]
            entry = struct.pack("!H2xBx2s8x8s", 24 + len(tail), table, priority, cookie) + tail
        elif command != ofp.OFPFC_DELETE_STRICT:
            raise NotImplementedError(f"flow-mod command {command}")
        self[message] = table, priority + match, entry
        return self[message]


_changes = _Changes()


class Bridge:
    def __init__(self, work: Callable[[float, Callable[[], None]], None]) -> None:
        """`work` spends some seconds of the switch's one thread, and then calls back."""
        self.work = work
        self.description = ""
        self.ports: dict[int, str] = {}
        self.tables: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        self.meters: dict[bytes, bytes] = {}
        # By the target that each has dialled. None while it waits to dial.
        self.channels: dict[str, Channel | None] = {}
        self.master: Channel | None = None
        self.generation = 0
        self.flow_mods = self.dumps = self.received_bytes = 0
        # For a twin: every message that has changed its flows or meters.
        self.history: list[bytes] | None = None

    def commit(self, bundle: list[bytes]) -> None:
        tables = self.tables
        for table, key, entry in map(_changes.__getitem__, bundle):
            if entry:
                tables[table][key] = entry
            else:
                tables[table].pop(key, None)
        self.flow_mods += len(bundle)
        if self.history is not None:
            self.history += [message[_BUNDLE_HEADER:] for message in bundle]

    def change_meter(self, message: bytes) -> None:
        number = message[12:16]
        if message[9] == ofp.OFPMC_DELETE:
            self.meters.pop(number, None)
        else:
            self.meters[number] = struct.pack("!H", len(message) - 8) + message[10:]
        if self.history is not None:
            self.history.append(message)

    def flows(self, table: int = ofp.OFPTT_ALL, cookie: int = 0, mask: int = 0) -> list[bytes]:
        tables = self.tables.values() if table == ofp.OFPTT_ALL else [self.tables[table]]
        entries = [entry for each in tables for entry in each.values()]
        return [e for e in entries if int.from_bytes(e[16:24]) & mask == cookie & mask] if mask else entries

    def count(self, table: int, cookie: int, mask: int) -> int:
        """It learns nothing, so every flow has Baryon's mark."""
        if table == ofp.OFPTT_ALL and not mask & ~cookies.MARK_MASK and cookie & mask == cookies.OURS & mask:
            return sum(map(len, self.tables.values()))
        return len(self.flows(table, cookie, mask))


class Channel(asyncio.Protocol):
    """A bridge's connection to one controller."""

    def __init__(self, bridge: Bridge, on_end: Callable[[], None]) -> None:
        self._bridge, self._on_end = bridge, on_end
        self._unread = b""
        self._bundle: list[bytes] = []
        self._is_idle = False
        self._seconds = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._write(_message(ofp.OFPT_HELLO, 0))

    def connection_lost(self, exc: Exception | None) -> None:
        if self._bridge.master is self:
            self._bridge.master = None
        self._on_end()

    def probe_if_idle(self) -> None:
        """Called at each `inactivity_probe`."""
        if self._is_idle:
            self._write(_message(ofp.OFPT_ECHO_REQUEST, 0))
        self._is_idle = True

    def data_received(self, data: bytes) -> None:
        data, at, replies, add = self._unread + data, 0, [], self._bundle.append
        size, self._seconds, self._is_idle, echoed = len(data), _WAKE_SECONDS, False, 0
        while at + 8 <= size and (end := at + (data[at + 2] << 8 | data[at + 3])) <= size:
            if (kind := data[at + 1]) == ofp.OFPT_BUNDLE_ADD_MESSAGE:
                add(data[at:end])
            else:
                echoed += (end - at) * (kind in (ofp.OFPT_ECHO_REQUEST, ofp.OFPT_ECHO_REPLY))
                replies.append(self._answer(kind, data[at:end]))
            at = end
        self._unread = data[at:]
        self._bridge.received_bytes += at - echoed
        if reply := b"".join(replies):
            self._bridge.work(self._seconds, lambda: self._write(reply))

    def _write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def _answer(self, kind: int, message: bytes) -> bytes:
        xid = int.from_bytes(message[4:8])
        match kind:
            case ofp.OFPT_ECHO_REQUEST | ofp.OFPT_BARRIER_REQUEST:
                return _message(kind + 1, xid, message[8:])
            case ofp.OFPT_BUNDLE_CONTROL:
                if message[13] == ofp.OFPBCT_COMMIT_REQUEST:
                    if self._bridge.master is not self:
                        return _error(xid, ofp.OFPET_BAD_REQUEST, ofp.OFPBRC_IS_SLAVE)
                    self._bridge.commit(self._bundle)
                    self._seconds += len(self._bundle) * _LOAD_SECONDS
                self._bundle.clear()
                return _message(kind, xid, message[8:13] + bytes([message[13] + 1]) + message[14:16])
            case ofp.OFPT_ROLE_REQUEST:
                return self._take_role(xid, *struct.unpack_from("!I4xQ", message, 8))
            case ofp.OFPT_MULTIPART_REQUEST:
                return b"".join(multipart(xid, message[9], self._describe(message)))
            case ofp.OFPT_METER_MOD:
                self._bridge.change_meter(message)
            case ofp.OFPT_FLOW_MOD:
                self._bridge.commit([bytes(_BUNDLE_HEADER) + message])
        return b""

    def _take_role(self, xid: int, role: int, generation: int) -> bytes:
        bridge = self._bridge
        if role != ofp.OFPCR_ROLE_NOCHANGE:
            if generation < bridge.generation:
                return _error(xid, ofp.OFPET_ROLE_REQUEST_FAILED, ofp.OFPRRFC_STALE)
            bridge.generation = generation
        if role == ofp.OFPCR_ROLE_MASTER:
            if bridge.master and bridge.master is not self:
                status = struct.pack("!I4xQ", ofp.OFPCR_ROLE_SLAVE, generation)
                bridge.master._write(_message(ofp.OFPT_ROLE_STATUS, 0, status))
            bridge.master = self
        return _message(ofp.OFPT_ROLE_REPLY, xid, struct.pack("!I4xQ", role, bridge.generation))

    def _describe(self, request: bytes) -> Iterable[bytes]:
        bridge = self._bridge
        match request[9]:
            case ofp.OFPMP_DESC:
                return [struct.pack("!800x256s", bridge.description.encode())]
            case ofp.OFPMP_PORT_DESC:
                return [struct.pack("!IH10x15sx8x", n, 40, name.encode()) for n, name in bridge.ports.items()]
            case ofp.OFPMP_METER_DESC:
                return bridge.meters.values()
            case ofp.OFPMP_GROUP_STATS:
                return []
            case ofp.OFPMP_FLOW_DESC:
                table, cookie, mask = _FLOW_REQUEST.unpack_from(request)
                bridge.dumps += table == ofp.OFPTT_ALL and not mask
                flows = bridge.flows(table, cookie, mask)
                self._seconds += len(flows) * _DUMP_SECONDS
                return flows
            case ofp.OFPMP_AGGREGATE_STATS:
                flow_count = 0x8002, 3 << 1, 4, bridge.count(*_FLOW_REQUEST.unpack_from(request))
                return [struct.pack("!2xHHBBI4x", 12, *flow_count)]
        raise NotImplementedError(f"multipart request {request[9]}")


def multipart(xid: int, kind: int, items: Iterable[bytes]) -> Iterator[bytes]:
    body = bytearray()
    for item in items:
        if len(body) + len(item) > _ROOM_IN_A_REPLY:
            yield _message(ofp.OFPT_MULTIPART_REPLY, xid, struct.pack("!HH4x", kind, 1) + body)
            body.clear()
        body += item
    yield _message(ofp.OFPT_MULTIPART_REPLY, xid, struct.pack("!HH4x", kind, 0) + body)


def _message(kind: int, xid: int, body: bytes = b"") -> bytes:
    return _HEADER.pack(ofp.OFP_VERSION, kind, _HEADER.size + len(body), xid) + body


def _error(xid: int, kind: int, code: int) -> bytes:
    return _message(ofp.OFPT_ERROR, xid, struct.pack("!HH", kind, code))
