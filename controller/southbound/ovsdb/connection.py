"""One connection to an ovsdb-server, driven by the event loop instead of a thread of its own."""

import asyncio
import fcntl
import socket
import sys
import termios
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

import orjson
from ovs import jsonrpc, stream, timeval

from controller.model.node import Node
from controller.settings import Settings
from controller.southbound.ovsdb.dialling import dial
from controller.southbound.ovsdb.replica import DATABASE, Replica
from controller.southbound.ovsdb.rpc import Rpc
from controller.turns import on_the_beat, take_turn

_LARGEST_SCHEMA = 1 << 20
# Of `node_timeout`. Each probe costs as much as a small change does.
_PROBING = 0.4
# The library builds rows in pure Python. More than this would hold up the loop, so a worker takes it.
# One worker serves all nodes: more would only take the interpreter away from the loop more often.
_LARGEST_ON_LOOP = 8192
_worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="ovsdb")


class Connection:
    """It never redials: once `receive` has raised, close it and open another."""

    def __init__(self, peer: socket.socket, address: str, schema: dict[str, Any], quiet: float) -> None:
        self._socket = peer
        self._rpc = Rpc(stream.Stream(peer, address, 0))
        self._session = jsonrpc.Session.open_unreliably(self._rpc)
        self._session.rpc = self._rpc  # which the library forgets to keep
        # One silent interval brings an echo request, and a second ends the session.
        self._session.reconnect.set_probe_interval(int(quiet * 1000))
        self.replica = Replica(self._session, schema)
        self._parsing: Future[None] | None = None
        self._applied_bytes = 0

    @classmethod
    async def open(cls, node: Node, settings: Settings) -> Self:
        """Connect and load the replica, or raise OSError."""
        peer, patience = await dial(node, settings), settings.node_timeout / 2
        try:
            async with asyncio.timeout(patience):
                schema = await _fetch_schema(peer)
            await take_turn()
            connection = cls(peer, node.ovsdb, schema, _PROBING * settings.node_timeout)
        except BaseException:
            peer.close()
            raise
        try:
            await connection._load()
        except BaseException:
            connection.close()
            raise
        return connection

    def has_input(self) -> bool:
        return bool(self._rpc.input) or self._unread_bytes() > 0

    async def wait(self, wake: asyncio.Event, timeout: float) -> None:
        """Return when there may be something to receive, `wake` is set or `timeout` has passed."""
        loop = asyncio.get_running_loop()
        if self._rpc.get_status():
            return
        until_probe = self._session.reconnect.timeout(timeval.msec()) or 0
        timer = loop.call_later(min(timeout, on_the_beat(until_probe / 1000)), wake.set)
        descriptor = self._socket.fileno()
        loop.add_reader(descriptor, wake.set)
        if self._rpc.get_backlog():
            loop.add_writer(descriptor, wake.set)
        try:
            await wake.wait()
        finally:
            wake.clear()
            timer.cancel()
            loop.remove_reader(descriptor)
            loop.remove_writer(descriptor)

    async def receive(self) -> None:
        """Apply all that has reached the socket to the replica."""
        was_loaded, changes = self.replica.loaded, self.replica.change_seqno
        arrived = self._rpc.get_received_bytes() + self._unread_bytes()
        if arrived - self._applied_bytes <= _LARGEST_ON_LOOP:
            self._parse(arrived)
        else:
            self._parsing = _worker.submit(self._parse, arrived)
            await asyncio.wrap_future(self._parsing)
        if not self._rpc.unfinished or self.replica.change_seqno != changes:
            self._applied_bytes = self._rpc.get_received_bytes()
        if self._rpc.get_status() or (was_loaded and not self.replica.loaded):
            raise ConnectionError("it closed the connection or stopped answering")

    def close(self) -> None:
        if self._parsing is None:
            self._socket.close()
        else:
            self._parsing.add_done_callback(lambda _: self._socket.close())

    async def _load(self) -> None:
        wake = asyncio.Event()
        await self.receive()
        while not self.replica.loaded:
            await self.wait(wake, timeout=1.0)
            await take_turn()
            await self.receive()

    def _parse(self, arrived: int) -> None:
        self.replica.run()
        while not self._rpc.get_status() and (self._rpc.input or self._rpc.get_received_bytes() < arrived):
            self.replica.run()

    def _unread_bytes(self) -> int:
        if self._rpc.get_status():
            return 0
        return int.from_bytes(fcntl.ioctl(self._socket, termios.FIONREAD, bytes(4)), sys.byteorder)


async def _fetch_schema(peer: socket.socket) -> dict[str, Any]:
    loop = asyncio.get_running_loop()
    await loop.sock_sendall(peer, orjson.dumps({"method": "get_schema", "params": [DATABASE], "id": 0}))
    received = b""
    while chunk := await loop.sock_recv(peer, 65536):
        received += chunk
        if not received.startswith(b"{") or len(received) > _LARGEST_SCHEMA:
            break
        with suppress(orjson.JSONDecodeError):
            schema = orjson.loads(received).get("result")
            if not isinstance(schema, dict):
                raise ConnectionError(f"it has no {DATABASE} database")
            return schema
    raise ConnectionError("what answers there does not speak OVSDB")
