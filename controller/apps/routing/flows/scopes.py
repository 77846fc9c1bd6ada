"""Address scopes: without NAT, a packet leaves a router only in the scope that it came from."""

from collections.abc import Iterator

from controller.apps.routing.families import FAMILIES
from controller.apps.routing.flows import tables as own
from controller.apps.routing.flows.tables import RouterReason
from controller.model.derived import Cloud
from controller.model.router_port import Role, RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Drop, Resubmit, assign
from controller.pipeline.audience import EVERY_NODE, Parcel, nodes_routing
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.table import Priority
from controller.pipeline.values import NO_SCOPE


@app(Cloud)
def pass_unscoped(view: View, cloud: Cloud) -> Iterator[Parcel]:
    yield EVERY_NODE.gets(
        Flow(own.CHECK_SCOPE, Match(translated=True), Resubmit(t.NEXT_HOP), priority=Priority.OVERRIDE),
        Flow(own.CHECK_SCOPE, Match(scope=NO_SCOPE), Resubmit(t.NEXT_HOP), priority=Priority.FALLBACK),
    )


@app(RouterPort)
def keep_scope(view: View, port: RouterPort) -> Iterator[Parcel]:
    for version, family in FAMILIES.items():
        address, ip = port.address(version), family.eth_type
        if address and address.scope and port.role is not Role.FLOATING:
            entering = Match(target=port.key, eth_type=ip)
            same_scope = Match(exit=port.key, eth_type=ip, scope=address.scope)
            yield nodes_routing(port.router_id).gets(
                Flow(t.ROUTER_IN, entering, assign(scope=address.scope), Resubmit(own.ROUTE)),
                Flow(own.CHECK_SCOPE, same_scope, Resubmit(t.NEXT_HOP), priority=Priority.EXCEPTION),
                Flow(own.CHECK_SCOPE, Match(exit=port.key, eth_type=ip), Drop(RouterReason.OTHER_SCOPE)),
            )
