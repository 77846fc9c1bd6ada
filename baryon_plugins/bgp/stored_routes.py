"""A speaker's routes as the API lists them: the engine's own rules, run on what the database has."""

from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_network
from typing import Any

from baryon_plugins.bgp.flows.adverts import advertise, next_hop
from baryon_plugins.bgp.model import Advert, AdvertisedRoute, BgpSpeaker
from controller.model.address_scope import AddressScope
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import GATEWAY_OWNER, Port
from controller.model.router import Router
from controller.model.subnet import Subnet
from controller.model.subnetpool import SubnetPool
from controller.pipeline.plain_view import PlainView
from controller.pipeline.program import Absent, R
from controller.pipeline.router_ports import router_port
from controller.store.transaction import Transaction


def stored_routes(tx: Transaction, speaker: BgpSpeaker) -> list[AdvertisedRoute]:
    view = _view_of(tx, speaker)
    for decide in (router_port, advertise.function):
        decided = []
        for port_id in view.records[Port]:
            with suppress(Absent):
                decided.append(decide(view, port_id))
        view.add(filter(None, decided))
    destinations = {each for advert in view.records[Advert].values() for _, each in advert.next_hops}
    return [
        AdvertisedRoute(destination, via)
        for destination in sorted(destinations, key=ip_network)
        if (via := next_hop(view, speaker.id, destination))
    ]


def _view_of(tx: Transaction, speaker: BgpSpeaker) -> PlainView:
    view = PlainView()

    def load(model: type[R], field: str, values: Iterable[Any]) -> list[R]:
        records = tx.among(model, field, set(filter(None, values)))
        view.add(records)
        return records

    view.add([speaker])
    gateways = (
        port
        for each in speaker.networks
        for port in tx.find(Port, network_id=each, device_owner=GATEWAY_OWNER)
    )
    routers = load(Router, "id", (port.device_id for port in gateways))
    floating_ips = load(FloatingIp, "router_id", (each.id for each in routers))
    ports = load(Port, "device_id", (each.id for each in (*routers, *floating_ips)))
    load(Port, "id", (each.port_id for each in floating_ips))
    load(Network, "id", (port.network_id for port in ports))
    subnets = load(Subnet, "id", (fixed.subnet_id for port in ports for fixed in port.fixed_ips))
    pools = load(SubnetPool, "id", (subnet.subnetpool_id for subnet in subnets))
    load(AddressScope, "id", (pool.address_scope_id for pool in pools))
    return view
