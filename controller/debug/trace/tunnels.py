"""Whether the underlay carries what the flows send into tunnels. No table says, so probes try it."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from ipaddress import IPv4Address

from controller.debug.names import Names
from controller.debug.trace.bridge import Egress, Trail
from controller.debug.trace.causes import CLOUD_FAULT, Why
from controller.debug.trace.paths import TracedPath
from controller.engine.nodes.underlay_prober import LARGEST, Tunnel, UnderlayProber
from controller.engine.window import NodeSilent
from controller.model.network import ENCAPSULATION_BYTES
from controller.model.node import Node
from controller.model.reports import Switch
from controller.pipeline import fields as f
from controller.pipeline.indexes import NODE_AT
from controller.pipeline.table import Bridge

# Every IPv4 network carries this.
_LEAST_MTU = 576


class TunnelCheck:
    def __init__(self, names: Names, prober: UnderlayProber | None, only_sizes: bool = False) -> None:
        """With `only_sizes`, the underlay is taken to carry small packets."""
        self._names, self._prober, self._least = names, prober, _LEAST_MTU if only_sizes else 0
        self._tried: dict[tuple[Tunnel, int], asyncio.Task[tuple[Why, Node] | None]] = {}

    async def cut_short(self, path: TracedPath) -> TracedPath | None:
        """The path up to the first tunnel that loses its packet, if one does."""
        for place, tunnel, size in list(self._tunnels(path.trail)):
            if self._prober and size > self._least:
                if (tunnel, size) not in self._tried:
                    self._tried[tunnel, size] = asyncio.create_task(self._try(self._prober, tunnel, size))
                if found := await self._tried[tunnel, size]:
                    why, node = found
                    if not self._names.for_admin:
                        why = CLOUD_FAULT._replace(certain=why.certain)
                    return replace(path, trail=path.trail[: place + 1], node=node, receiver=None, why=why)
        return None

    def _tunnels(self, trail: Trail) -> Iterator[tuple[int, Tunnel, int]]:
        view = self._names.view
        for place, event in enumerate(trail):
            if not (isinstance(event, Egress) and event.role == Bridge.TUNNEL):
                continue
            if kind := view.need(Switch, event.node.id).tunnel_type(event.ofport):
                for peer in view.all(NODE_AT, str(IPv4Address(event.packet[f.TUNNEL_DST]))):
                    yield place, Tunnel(event.node, peer, kind), event.packet.size + ENCAPSULATION_BYTES[kind]

    async def _try(self, prober: UnderlayProber, tunnel: Tunnel, size: int) -> tuple[Why, Node] | None:
        try:
            loss = await prober.loss(tunnel, min(size, LARGEST))
        except NodeSilent as error:
            return _unconfirmed(f"the underlay cannot be probed: {error.message}"), tunnel.sender
        if loss is None:
            return (_unconfirmed("no probe is that large"), tunnel.sender) if size > LARGEST else None
        needed = max(size, prober.settings.underlay_mtu)
        if loss.mtu is None:
            return _unconfirmed(loss.describe(needed)), tunnel.sender
        why = Why(f"it is too large: {loss.describe(needed)}", loss.fix(needed), "link_mtu")
        return why, loss.culprit or tunnel.sender


def _unconfirmed(because: str) -> Why:
    return Why(because, reason="underlay", certain=False)
