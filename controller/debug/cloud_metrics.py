"""The metrics of the whole cloud, which only the leader has. None names anything that is a tenant's own."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from controller.debug import supplies
from controller.debug.outages import shims_connected
from controller.debug.overview import ShimOverview, find_mistakes, shim_overviews
from controller.debug.supplies import Certificate, Supply
from controller.engine.reports import EngineStatus
from controller.engine.statuses import errors_in
from controller.engine.window import Window
from controller.model.declaration import KINDS
from controller.model.derived import AppError, Verdict
from controller.model.gateway import BfdReport, DownLinks, UpstreamSilence, UpstreamWatch
from controller.pipeline.health import is_dead, is_down

Samples = Iterable[tuple[Sequence[str], float]]


def gauge(name: str, meaning: str, labels: Sequence[str], samples: Samples) -> Metric:
    family = GaugeMetricFamily(f"baryon_{name}", meaning, labels=labels)
    for values, number in samples:
        family.add_metric(values, number)
    return family


def certificate_metric(certificates: Iterable[Certificate]) -> Metric:
    samples = (([each.holder, each.name], each.ends_at) for each in certificates)
    return gauge("certificate_expiry_timestamp_seconds", "When it ends", ["holder", "name"], samples)


async def cloud_metrics(window: Window, status: EngineStatus) -> list[Metric]:
    mistakes, shims = await find_mistakes(window, status), await shim_overviews(window)
    addresses = await supplies.addresses(window)
    return [
        *_faults(window, status),
        gauge("mistakes", "Mistakes that `baryon status` lists", [], [((), len(mistakes))]),
        *_shims(window, shims),
        *_gateways(window),
        *_supply("addresses", "addresses in pools", ["network_id", "network", "ip_version"], addresses),
        *_supply("segments", "segment ids", ["network_type", "physical_network"], supplies.segments(window)),
        *_supply("conntrack", "conntrack entries", ["node"], list(supplies.conntrack(window))),
    ]


def _faults(window: Window, status: EngineStatus) -> Iterator[Metric]:
    controllers = Counter({("standby", "dead"): 0})
    controllers.update((each.role, "alive" if each.alive else "dead") for each in status.controllers)
    yield gauge("controllers", "Processes that the database knows", ["role", "state"], controllers.items())
    verdicts = (window.view.get(Verdict, id_) for id_ in errors_in(window.view))
    kinds = Counter({("other",): 0})
    kinds.update((KINDS[each.model].singular if each else "other",) for each in verdicts)
    yield gauge("resources_in_error", "Resources that are in ERROR", ["kind"], kinds.items())
    apps = Counter((each.id.partition("/")[0],) for each in window.every(AppError))
    yield gauge("app_failing", "Records for which an app or rule raises now", ["app"], apps.items())


def _shims(window: Window, shims: list[ShimOverview]) -> Iterator[Metric]:
    connected = (([name], value) for name, value in shims_connected(window).items())
    yield gauge("shim_connected", "Whether the node's shim follows the leader", ["node"], connected)
    behind = (([each.name], each.behind) for each in shims)
    yield gauge("shim_namespaces_behind", "Namespaces that do not yet run as wanted", ["node"], behind)


def _gateways(window: Window) -> Iterator[Metric]:
    """Of other nodes than gateways and their witnesses there is a series only while something is down."""
    view, nodes = window.view, window.nodes
    gateways = (([node.name], not is_down(view, node.id)) for node in nodes if node.gateway)
    yield gauge("gateway_up", "Whether its BFD peers still have the gateway node", ["node"], gateways)
    sessions = (
        ([node.name, state], len(peers))
        for node in nodes
        if (report := view.get(BfdReport, node.id))
        for state, peers in (("up", report.up), ("down", report.down))
    )
    yield gauge("bfd_sessions", "The node's BFD sessions", ["node", "state"], sessions)
    uplinks = []
    for node in (each for each in nodes if not is_dead(view, each.id)):
        down = links.physical_networks if (links := view.get(DownLinks, node.id)) else frozenset()
        for name in (each.physical_network for each in node.bridge_mappings):
            uplinks += [([node.name, name], name not in down)] if node.gateway or name in down else []
    meaning = "Whether a link of the physical network's bridge is up"
    yield gauge("uplink_up", meaning, ["node", "physical_network"], uplinks)
    silences = []
    for watch in window.every(UpstreamWatch):
        silence = view.get(UpstreamSilence, watch.id)
        silent = () if not silence else watch.node_ids if silence.for_all else silence.node_ids
        silences.append(([watch.id], len(silent)))
    meaning = "Gateway nodes that the external network's upstream router does not answer"
    yield gauge("upstream_unanswered", meaning, ["network_id"], silences)


def _supply(name: str, things: str, labels: Sequence[str], found: Sequence[Supply]) -> Iterator[Metric]:
    yield gauge(f"{name}_capacity", f"All {things}", labels, ((each.labels, each.size) for each in found))
    yield gauge(f"{name}_free", f"Free {things}", labels, ((each.labels, each.free) for each in found))
