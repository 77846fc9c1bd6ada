"""Reaches a node's ovsdb-server."""

import asyncio
import ipaddress
import socket
import ssl
from pathlib import Path

from controller import tls
from controller.model.node import Node
from controller.settings import Settings
from controller.southbound.ovsdb.rpc import Rpc

_CONNECT_SECONDS = 2.0


async def dial(node: Node, settings: Settings, rpc: Rpc) -> None:
    """Connect `rpc` to it, or raise OSError."""
    peer = await _reach(node, settings)
    if node.ovsdb.startswith("ssl:") and settings.tls:
        await _secure(peer, node, settings.tls, rpc)
    else:
        await asyncio.get_running_loop().create_connection(lambda: rpc, sock=peer)


async def _reach(node: Node, settings: Settings) -> socket.socket:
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
    return peer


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


async def _secure(peer: socket.socket, node: Node, folder: Path, rpc: Rpc) -> None:
    try:
        transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: rpc,
            sock=peer,
            ssl=tls.dialling_nodes(folder),
            server_hostname="",
            ssl_handshake_timeout=2 * _CONNECT_SECONDS,
        )
    except ssl.SSLError as error:
        cause = getattr(error, "verify_message", error.reason)
        raise ConnectionError(f"TLS failed ({cause}); give it the files of `baryon pki node`") from None
    try:
        tls.require_node(transport.get_extra_info("peercert"), node.name)
    except tls.WrongNode:
        rpc.close()
        raise
