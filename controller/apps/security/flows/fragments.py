"""Keeps fragments with their owner.

The userspace conntrack holds a datagram's fragments until it has them all. Before Open vSwitch 3.6 it
releases those that expire, and those that did not fit in their batch, along with whichever packet it
handles next, and they take that packet's way. Only their zone gives them away. So what conntrack hands back
must be dropped, go through conntrack again, or go to a table that screens it.
"""

from collections.abc import Iterator

from controller.apps.security.flows import tables as own
from controller.model.derived import Cloud, Zone
from controller.pipeline import tables as t
from controller.pipeline.actions import assign
from controller.pipeline.audience import EVERY_NODE, Parcel, node, resource_of
from controller.pipeline.conntrack import FragmentCheck, screen
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app


@app(Cloud)
def screen_fragments(view: View, cloud: Cloud) -> Iterator[Parcel]:
    for table in (own.ACL_VERDICT, own.COMMITTED):
        yield EVERY_NODE.gets(*screen(table))


@app(Zone, about=lambda zone: resource_of(zone.owner))
def list_zone(view: View, zone: Zone) -> Iterator[Parcel]:
    """OpenFlow cannot compare two fields."""
    same = Match(zone=zone.number, ct_zone=zone.number)
    yield node(zone.node_id).gets(Flow(t.CHECK_ZONE, same, assign(fragment_check=FragmentCheck.PASSED)))
