"""Measures what the underlay carries, by frames that one node sends through a tunnel and another hands back.

OVSDB shows no interface that is on no bridge, as the kernel datapath's is, and no switch in between.
"""

import asyncio
import math
import secrets
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from controller.engine.window import NodeSilent, Window
from controller.model.network import ENCAPSULATION_BYTES, TUNNEL_TYPES, Network
from controller.model.node import Node
from controller.model.reports import LinkMtus, Switch
from controller.pipeline.actions import Output, assign
from controller.pipeline.packet_ins import PacketIn, Probe
from controller.pipeline.table import Bridge
from controller.pipeline.values import ETHERNET_HEADER_BYTES, PROBE, PROBE_KEY
from controller.workers import Worker

# Sizes are those on the underlay. An OpenFlow message has no room for much more than the largest.
_SMALLEST, LARGEST = 100, 65000
# It is not IP, so no kernel fragments it or answers it. The MACs are set aside for documentation.
_HEADER = bytes.fromhex("00005e005302 00005e005303") + PROBE.to_bytes(2)
_TOKEN_BYTES = 16
# A size is lost once a small probe, sent after it, has so often arrived without it.
_MISSES = 3
# Nothing arrives once both switches have so often answered the controller, each after such a wait.
_SILENCES, _SILENCE_SECONDS = 4, 0.5
_AT_ONCE, _MOST_LOSSES = 8, 10
_STATUS_WAITS_SECONDS = 6.0


class Tunnel(NamedTuple):
    sender: Node
    receiver: Node
    network_type: str


@dataclass(frozen=True, slots=True)
class Loss:
    tunnel: Tunnel
    # The largest size that arrives, if any does.
    mtu: int | None
    # The end that loses it with a third node too, while the other end does not.
    culprit: Node | None = None

    def describe(self, needed: int) -> str:
        sender, receiver = (f"{each.name} ({each.tunnel_ip})" for each in self.tunnel[:2])
        if self.mtu is None:
            return f"no {self.tunnel.network_type} probe from {sender} reaches {receiver}"
        where = f"the way from {sender} to {receiver}"
        where = f"the link of {self.culprit.name} ({self.culprit.tunnel_ip})" if self.culprit else where
        return f"the underlay needs an MTU of {needed}, but {where} carries {self.mtu}"

    def fix(self, needed: int) -> str:
        host = self.culprit.name if self.culprit else "NODE"
        return shlex.join(["ssh", host, "ip", "link", "set", "INTERFACE", "mtu", str(needed)])


class UnderlayProber(Worker):
    """It sends nothing until a trace, the status or a scrape asks."""

    answers = tuple(Probe)
    # So that the status and traces have it from the moment that this controller leads.
    on_standby = True

    def __init__(self, window: Window) -> None:
        super().__init__(window)
        self._window = window
        # By the receiver's id and the probe's token.
        self._awaited: dict[tuple[str, bytes], asyncio.Future[None]] = {}
        self._is_due = asyncio.Event()
        # When the latest sweep began, and the latest that has ended.
        self._began_at = self._swept_at = -math.inf
        self._found: list[str] = []

    async def run(self) -> None:
        while True:
            await self._is_due.wait()
            self._is_due.clear()
            self._began_at = time.monotonic()
            self._found = await self._sweep()
            self._swept_at = self._began_at
            self.window.announce()

    def mistakes(self) -> list[str]:
        """Those of the last sweep. Asking starts the next, at a pace of five nodes a second."""
        if time.monotonic() - self._began_at > 10 + len(self._window.managed_nodes) / 5:
            self._is_due.set()
        return self._found

    async def sweep_now(self) -> None:
        """Unless a large cloud has just had one."""
        asked_at = time.monotonic()
        if asked_at - self._swept_at > len(self._window.managed_nodes) // 50:
            self._is_due.set()
            await self.window.until(lambda: self._swept_at >= asked_at, _STATUS_WAITS_SECONDS)

    async def loss(self, tunnel: Tunnel, size: int) -> Loss | None:
        """None if that size arrives. Raises NodeSilent."""
        if arrives := await self._arrives(tunnel, size):
            return None
        if arrives is None:
            return Loss(tunnel, None)
        fits, too_large = _SMALLEST, size
        while too_large - fits > 1:
            middle = (fits + too_large) // 2
            if (arrives := await self._arrives(tunnel, middle)) is None:
                return Loss(tunnel, None)
            fits, too_large = (middle, too_large) if arrives else (fits, middle)
        return Loss(tunnel, fits, await self._culprit(tunnel, size))

    def answer(self, packet: PacketIn, project_id: str) -> None:
        token = packet.frame[ETHERNET_HEADER_BYTES : ETHERNET_HEADER_BYTES + _TOKEN_BYTES]
        if arrival := self._awaited.pop((packet.node_id, token), None):
            arrival.set_result(None)

    async def _sweep(self) -> list[str]:
        """Each node sends to the next, so that each link is tried both ways with one probe for each node."""
        needs: dict[str, int] = {}
        async for network in self._window.paced(self.window.every(Network)):
            if (kind := network.network_type) in TUNNEL_TYPES:
                size = network.mtu + ENCAPSULATION_BYTES[kind]
                needs[kind] = min(LARGEST, max(size, needs.get(kind, self.settings.underlay_mtu)))
        found: dict[object, tuple[int, str]] = {}
        for kind, size in sorted(needs.items()):
            ring = [
                node
                async for node in self._window.paced(self._window.nodes)
                if self._can_probe(node, kind) and not self._shows_less(node, size)
            ]
            pairs = zip(ring, ring[1:] + ring[:1], strict=True)
            tunnels = (Tunnel(one, other, kind) for one, other in pairs if one != other)
            await asyncio.gather(*(self._try_each(tunnels, size, found) for _ in range(_AT_ONCE)))
        lines = sorted(line for _, line in found.values())
        return lines + ["The underlay's other nodes were not probed."] * (len(lines) >= _MOST_LOSSES)

    async def _try_each(
        self, tunnels: Iterator[Tunnel], size: int, found: dict[object, tuple[int, str]]
    ) -> None:
        while len(found) < _MOST_LOSSES and (tunnel := next(tunnels, None)):
            pass_number = self.window.pass_number
            with suppress(NodeSilent):  # the status says so already
                loss = await self.loss(tunnel, size)
                if loss and self.window.has_confirmed(tunnel.receiver.id, pass_number):
                    place, news = loss.culprit or tunnel, (loss.mtu or 0, _advice(loss, size))
                    found[place] = min(news, found.get(place, news))

    def _shows_less(self, node: Node, size: int) -> bool:
        """Then the status names the interface itself."""
        links = self.view.get(LinkMtus, node.id)
        link = links.smallest.get(None) if links else None
        return bool(link and link.mtu < size)

    def _can_probe(self, node: Node, network_type: str) -> bool:
        return self.window.is_responsive(node.id) and self._ofport(node, network_type) is not None

    def _ofport(self, node: Node, network_type: str) -> int | None:
        ports = switch.tunnel_ports if (switch := self.view.get(Switch, node.id)) else ()
        return next((each.ofport for each in ports if each.network_type == network_type), None)

    async def _culprit(self, tunnel: Tunnel, size: int) -> Node | None:
        sender, receiver, kind = tunnel
        others = (each for each in self.window.every(Node) if each.id not in (sender.id, receiver.id))
        for third in list(islice((each for each in others if self._can_probe(each, kind)), 2)):
            with suppress(NodeSilent):
                sends = await self._arrives(Tunnel(sender, third, kind), size)
                receives = await self._arrives(Tunnel(third, receiver, kind), size)
                if {sends, receives} == {True, False}:
                    return receiver if sends else sender
        return None

    async def _arrives(self, tunnel: Tunnel, size: int) -> bool | None:
        """None if not even a small one does. Order, and not time, tells a loss from a delay."""
        misses = silences = 0
        with self._expecting(tunnel.receiver) as (token, large):
            while misses < _MISSES and silences < _SILENCES:
                with self._expecting(tunnel.receiver) as (small_token, small):
                    self._send(tunnel, token, size)
                    self._send(tunnel, small_token, _SMALLEST)
                    arrived, _ = await asyncio.wait(
                        (large, small), timeout=_SILENCE_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                if not arrived:
                    for node, role in ((tunnel.sender, Bridge.TUNNEL), (tunnel.receiver, Bridge.INTEGRATION)):
                        await self._window.ask(node, self._window.links(node)[role].connection.barrier())
                if large.done():
                    return True
                misses, silences = misses + bool(arrived), silences + (not arrived)
        return False if misses == _MISSES and size > _SMALLEST else None

    @contextmanager
    def _expecting(self, receiver: Node) -> Iterator[tuple[bytes, asyncio.Future[None]]]:
        token = secrets.token_bytes(_TOKEN_BYTES)
        arrival = self._awaited[receiver.id, token] = asyncio.get_running_loop().create_future()
        try:
            yield token, arrival
        finally:
            self._awaited.pop((receiver.id, token), None)

    def _send(self, tunnel: Tunnel, token: bytes, size: int) -> None:
        sender, receiver, kind = tunnel
        link, ofport = self._window.links(sender)[Bridge.TUNNEL], self._ofport(sender, kind)
        if ofport is None or not link.is_master:
            raise NodeSilent(sender)
        frame = (_HEADER + token).ljust(ETHERNET_HEADER_BYTES + size - ENCAPSULATION_BYTES[kind], b"\0")
        actions = *assign(tunnel_key=PROBE_KEY, tunnel_dst=receiver.tunnel_ip), Output(ofport)
        link.send_packet(frame, actions)


def _advice(loss: Loss, needed: int) -> str:
    said = f"{(loss.culprit or loss.tunnel.sender).name}: {loss.describe(needed)}"
    if loss.mtu is None:
        return f"{said}. Check the links and firewalls between them."
    return (
        f"{said}, so large packets are lost. Lower underlay_mtu and the networks' MTUs, "
        f"or check the switches on the way and run: {loss.fix(needed)}"
    )
