"""The nodes and what is wrong, without the figures that move all the time."""

from collections import Counter
from dataclasses import dataclass

from controller.debug.overview import overview
from controller.engine.reports import ControllerStatus
from controller.engine.window import Window
from controller.model.placement import Attachment
from controller.model.router_port import role_of
from controller.pipeline.health import is_down
from controller.pipeline.indexes import GATEWAYS_BY_NODE
from controller.turns import in_parts, paced

_MOST_FINDINGS = 50


@dataclass(frozen=True, slots=True)
class CloudNode:
    id: str
    name: str
    tunnel_ip: str
    zone: str
    connected: bool
    enabled: bool
    drained: bool
    gateway: bool
    # Whether its BFD peers have lost it.
    down: bool
    # Whether its shim is connected, if it has one.
    shim: bool | None
    physical_networks: list[str]
    ports: int
    routers: int
    problems: list[str]


@dataclass(frozen=True, slots=True)
class Finding:
    # The part of `baryon status` that has it: outages, mistakes, errors or notices.
    kind: str
    text: str


@dataclass(frozen=True, slots=True)
class CloudState:
    controllers: list[ControllerStatus]
    nodes: list[CloudNode]
    # The first of each kind, and how many there are.
    findings: list[Finding]
    totals: dict[str, int]


async def cloud_state(window: Window) -> CloudState:
    view, status = window.view, await overview(window)
    plugged = Counter[str]()
    async for attachments in in_parts(window.every(Attachment)):
        plugged.update([each.node_id for each in attachments if not role_of(each.device_owner)])
    reports, shims = {each.name: each for each in status.nodes}, {s.name: s.connected for s in status.shims}
    nodes = [
        CloudNode(
            id=node.id,
            name=node.name,
            tunnel_ip=node.tunnel_ip,
            zone=node.availability_zone,
            connected=report.connected,
            enabled=node.admin_state_up,
            drained=node.drained,
            gateway=node.gateway,
            down=is_down(view, node.id),
            shim=shims.get(node.name),
            physical_networks=[each.physical_network for each in node.bridge_mappings],
            ports=plugged[node.id],
            routers=len(view.find(GATEWAYS_BY_NODE, node.id)),
            problems=list(report.problems),
        )
        async for node in paced(window.nodes)
        if (report := reports.get(node.name))
    ]
    kinds = {
        "outages": status.outages,
        "mistakes": status.mistakes,
        "errors": status.errors,
        "notices": status.notices,
    }
    findings = [Finding(kind, text) for kind, texts in kinds.items() for text in texts[:_MOST_FINDINGS]]
    return CloudState(
        status.controllers, nodes, findings, {kind: len(texts) for kind, texts in kinds.items()}
    )
