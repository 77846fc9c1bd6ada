"""The flow whose cookie sums up all the others of its bridge, so that an unchanged one need not be dumped."""

from collections.abc import Iterable, Iterator

from controller.model.derived import Cloud
from controller.pipeline.audience import Parcel
from controller.pipeline.program import View, app
from controller.pipeline.table import Bridge
from controller.planner.entries import Entry, Origin
from controller.southbound.openflow import cookies
from controller.southbound.openflow.encoder import DIGEST_KEY

# A provider bridge is its operator's, and has few flows of Baryon's.
BRIDGES = frozenset[str]((Bridge.INTEGRATION, Bridge.TUNNEL))
_PRIME = 2**55 - 55


@app(Cloud)
def sum_up(view: View, cloud: Cloud) -> Iterator[Parcel]:
    """Only stands as the origin: no app sees a node's flows."""
    yield from ()


ORIGIN = Origin(sum_up, Cloud().id, "the digest")


def weigh(flows: Iterable[Entry]) -> int:
    """Squares, since cookies hold a CRC: a plain sum could miss two flows that exchange their actions."""
    return sum([flow.cookie * flow.cookie for flow in flows])


def flow(bridge: str, weight: int) -> Entry:
    return Entry(bridge, DIGEST_KEY, b"", cookies.OURS | weight % _PRIME << 1, ORIGIN)
