"""A peer sends a floating IP's packets to its router's address. The gateway node passes them on."""

from collections.abc import Iterator

from baryon_plugins.bgp.model import Advert
from controller.model.placement import Attachment
from controller.model.router_port import RouterPort
from controller.pipeline import tables as t
from controller.pipeline.actions import Resubmit, assign
from controller.pipeline.audience import Parcel, node
from controller.pipeline.flow import Flow, Match
from controller.pipeline.program import View, app
from controller.pipeline.stages import stage
from controller.pipeline.table import Bridge, declare
from controller.pipeline.values import IPV4, NO_PORT, UNKNOWN

RELAY = declare(
    Bridge.INTEGRATION,
    190,
    "relay_floating",
    "Readdress a frame from a router's MAC to that of its floating IP",
    matches="target eth_type ipv4_dst",
    sets="eth_src eth_dst target from_uplink arrival_port",
    leads_to="uplink",
    miss=t.DELIVER.name,
    plugin="bgp",
)
# Before the router and any other stage, so that the packet is filtered, limited and counted once.
_STAGE = stage(RELAY, before=t.DELIVER, order=0)


@app(Advert)
def relay_floating(view: View, advert: Advert) -> Iterator[Parcel]:
    port, gateway = view.need(RouterPort, advert.id), view.need(RouterPort, advert.gateway_port_id)
    if not (port.floatingip_id and (address := port.address(4))):
        return
    here = view.need(Attachment, gateway.id).node_id
    if view.need(Attachment, port.id).node_id == here:
        onward = (*assign(target=port.key), _STAGE.onward)
    else:
        # The wire's switches must not see the peer's MAC in a second place.
        afresh = assign(eth_src=gateway.mac_address, target=UNKNOWN, from_uplink=False, arrival_port=NO_PORT)
        onward = (*afresh, Resubmit(t.UPLINK))
    arriving = Match(target=gateway.key, eth_type=IPV4, ipv4_dst=address.ip_address)
    yield node(here).gets(
        *_STAGE.divert(arriving), Flow(RELAY, arriving, assign(eth_dst=port.mac_address), onward)
    )
