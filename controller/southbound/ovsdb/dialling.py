"""Reaches a node's ovsdb-server, and gives a plain socket even where the wire has TLS."""

import asyncio
import ipaddress
import socket
import ssl
from contextlib import suppress
from pathlib import Path

from controller import tls
from controller.model.node import Node
from controller.settings import Settings

_CONNECT_SECONDS = 2.0
_relays: set[asyncio.Task[None]] = set()


async def dial(node: Node, settings: Settings) -> socket.socket:
    """A connected socket that does not block, or OSError."""
    scheme, _, rest = node.ovsdb.partition(":")
    if scheme == "unix":
        return await _connect(socket.AF_UNIX, rest)
    host, _, port = rest.rpartition(":")
    address = ipaddress.ip_address(host.strip("[]"))
    if scheme == "ssl" and not settings.tls:
        raise ConnectionError("this controller has no certificate; start it with --tls DIR")
    if scheme == "tcp" and settings.tls and not (address.is_loopback or settings.allow_remote_without_tls):
        raise ConnectionError("this controller uses TLS, so the address must be ssl:IP:PORT")
    peer = await _connect(socket.AF_INET6 if ":" in host else socket.AF_INET, (str(address), int(port)))
    peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return await _decrypted(peer, node, settings.tls) if scheme == "ssl" and settings.tls else peer


async def _connect(family: socket.AddressFamily, target: str | tuple[str, int]) -> socket.socket:
    peer = socket.socket(family)
    try:
        peer.setblocking(False)
        async with asyncio.timeout(_CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(peer, target)
    except BaseException:
        peer.close()
        raise
    return peer


async def _decrypted(peer: socket.socket, node: Node, folder: Path) -> socket.socket:
    """The library's own TLS checks no name, and hides how much has arrived. So ours is relayed to it."""
    try:
        reader, writer = await asyncio.open_connection(
            sock=peer,
            ssl=tls.dialling_nodes(folder),
            server_hostname="",
            ssl_handshake_timeout=2 * _CONNECT_SECONDS,
        )
    except ssl.SSLError as error:
        cause = getattr(error, "verify_message", error.reason)
        raise ConnectionError(f"TLS failed ({cause}); give it the files of `baryon pki node`") from None
    try:
        tls.require_node(writer.get_extra_info("peercert"), node.name)
    except tls.WrongNode:
        writer.transport.abort()
        raise
    ours, relayed = socket.socketpair()
    ours.setblocking(False)
    relay = asyncio.create_task(_relay(reader, writer, relayed))
    _relays.add(relay)
    relay.add_done_callback(_relays.discard)
    return ours


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, plain: socket.socket) -> None:
    plain_reader, plain_writer = await asyncio.open_unix_connection(sock=plain)
    await asyncio.gather(_copy(reader, plain_writer), _copy(plain_reader, writer))


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (data := await source.read(1 << 16)) and not sink.is_closing():
            sink.write(data)
            await sink.drain()
    sink.transport.abort()  # which ends the other direction too
