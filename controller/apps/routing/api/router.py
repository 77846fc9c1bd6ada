"""Routers: their gateway, interfaces and extra routes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from controller.apps.routing.api.interfaces import InterfaceRequest, Interfaces
from controller.apps.routing.api.l3_scheduler import GatewayPlacement, gateway_nodes
from controller.apps.routing.api.wiring import Wiring, is_rewired, subnet_ids
from controller.ipam.layout import overlap
from controller.model.agent import Agent
from controller.model.errors import BadRequest, Conflict
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import GATEWAY_OWNER, FixedIpRequest, Port, is_interface
from controller.model.quota import ROUTES
from controller.model.router import (
    MAX_HOP_SETS,
    MAX_ROUTES,
    MAX_SHARING_HOPS,
    GatewayInfo,
    GatewayRequest,
    Router,
    Routes,
)
from controller.model.subnet import Subnet
from controller.model.values import closed
from controller.services.policy import ADMINS, Permission, to_set
from controller.services.quota import require_room
from controller.services.service import Event, Service, action, on
from controller.services.shared_rules import external_network
from controller.services.validation import Values
from controller.services.views import render


@closed
@dataclass(frozen=True)
class RouteList:
    routes: Routes = ()


@closed
@dataclass(frozen=True)
class RoutesRequest:
    router: RouteList


_CHOOSE_ADDRESSES = to_set("router:external_gateway_info:external_fixed_ips", ADMINS)
_DISABLE_SNAT = to_set("router:external_gateway_info:enable_snat", ADMINS)
_INTERFACE_REPLY = dict.fromkeys(
    ("id", "project_id", "tenant_id", "port_id", "network_id", "subnet_id"), str
) | {"subnet_ids": tuple[str, ...]}


class RouterService(Service[Router]):
    model = Router
    paths = ("/v2.0/routers",)
    extensions = (
        ("router", "Neutron L3 Router"),
        ("ext-gw-mode", "Neutron L3 Configurable external gateway mode"),
        ("extraroute", "Neutron Extra Route"),
        ("extraroute-atomic", "Atomically add/remove extra routes"),
        ("ecmp_routes", "Equal Cost Multipath Routing"),
        ("dvr", "Distributed Virtual Router"),
        ("l3-ha", "HA Router extension"),
        (
            "router-admin-state-down-before-update",
            "Enforce Router's Admin State Down Before Update Extension",
        ),
    )

    def build(self, values: Values) -> Router:
        gateway = values.pop("external_gateway_info", None)
        return self._with_gateway(Router(**_without_null_modes(values)), gateway)

    def update(self, old: Router, values: Values) -> Router:
        new = self.change(old, **_without_null_modes(values))
        for mode, up in (
            ("distributed", old.admin_state_up or new.admin_state_up),
            ("ha", new.admin_state_up),
        ):
            if up and getattr(old, mode) != getattr(new, mode):
                message = f"{mode!r} cannot change on an active router. Set admin_state_up to false first."
                raise BadRequest("BadRequest", message)
        if len(new.routes) > len(old.routes):
            require_room(self.context, {(new.project_id, ROUTES): len(new.routes)})
        return new

    def revise(self, old: Router, values: Values) -> Router:
        new = old
        if "external_gateway_info" in values:
            new = self._with_gateway(old, values.pop("external_gateway_info"))
        new = replace(new, **values)
        if "routes" in values or new.gw_port_id != old.gw_port_id:
            Wiring(self.tx, new).check_routes(new.routes)
        if not set(new.routes) <= set(old.routes):
            _check_hop_sets(new)
        return new

    def remove(self, resource: Router) -> None:
        wiring = Wiring(self.tx, resource)
        for port in wiring.interfaces:
            message = f"Router {resource.id} still has ports, such as {port.id}. Remove its interfaces first."
            raise Conflict("RouterInUse", message)
        super().remove(resource)
        if wiring.gateway:
            self._ports.remove(wiring.gateway)

    def derive(self, resources: Sequence[Router]) -> Sequence[Values]:
        ports = self.tx.among(Port, "id", [router.gw_port_id for router in resources if router.gw_port_id])
        gateways = {port.device_id: port for port in ports}
        zones = {id_: (node.availability_zone,) for id_, node in gateway_nodes(self.tx, resources).items()}
        return [
            {
                "external_gateway_info": _describe(each, gateways.get(each.id)),
                "availability_zones": zones.get(each.id, ()),
            }
            for each in resources
        ]

    @action(
        "GET",
        path="l3-agents",
        gives={"agents": tuple[Agent, ...]},
        needs=Permission("get_l3-agents", ADMINS),
    )
    def list_l3_agents(self, router: Router, body: object) -> Values:
        if (active := gateway_nodes(self.tx, [router]).get(router.id)) is None:
            return {"agents": []}
        agents = self.context.service(Agent)
        standbys = GatewayPlacement(self.context).standbys(router, active)
        ids = [active.l3_agent_id, *(each.node.l3_agent_id for each in standbys)]
        found = sorted(agents.find(agents.table.c.id.in_(ids)), key=lambda agent: ids.index(agent.id))
        return {
            "agents": [
                view | {"ha_state": "active" if view["id"] == active.l3_agent_id else "standby"}
                for view in render(agents, found)
            ]
        }

    @action(gives=_INTERFACE_REPLY)
    def add_router_interface(self, router: Router, request: InterfaceRequest) -> Values:
        port = Interfaces(self.context, router).add(request)
        return _interface_reply(router, port, request)

    @action(gives=_INTERFACE_REPLY)
    def remove_router_interface(self, router: Router, request: InterfaceRequest) -> Values:
        port = Interfaces(self.context, router).remove(request)
        return _interface_reply(router, port, request)

    @action(gives={"router": Router})
    def add_extraroutes(self, router: Router, body: RoutesRequest) -> Values:
        routes = tuple(dict.fromkeys((*router.routes, *body.router.routes)))
        if len(routes) > MAX_ROUTES:
            raise BadRequest("RoutesExhausted", f"Router {router.id} can have at most {MAX_ROUTES} routes.")
        return {"router": render(self, [self.update(router, {"routes": routes})])[0]}

    @action(gives={"router": Router})
    def remove_extraroutes(self, router: Router, body: RoutesRequest) -> Values:
        unwanted = set(body.router.routes)
        routes = tuple(route for route in router.routes if route not in unwanted)
        return {"router": render(self, [self.change(router, routes=routes)])[0]}

    # A router's ports are checked as they change, so the rules hold whichever request changed them.

    @on(Event.CREATED, Port)
    def check_new_port(self, port: Port) -> None:
        if router := self._router_of(port):
            Wiring(self.tx, router).check_interface(port, subnet_ids(port))
            self.tx.update([router])

    @on(Event.UPDATED, Port)
    def check_changed_port(self, old: Port, new: Port) -> None:
        if not is_rewired(old, new):
            return
        before, after = self._router_of(old), self._router_of(new)
        if before and not is_interface(old) and (after != before or is_interface(new)):
            raise _owned_by(before, old)
        kept = subnet_ids(old) & subnet_ids(new) if before == after else set()
        if after and is_interface(new):
            Wiring(self.tx, after).check_interface(new, subnet_ids(new) - kept)
        # A router's ports are part of it, so its revision changes with them.
        self.tx.update(list({each.id: each for each in (before, after) if each}.values()))
        if before:
            wiring = Wiring(self.tx, before)
            wiring.check_nothing_needs(subnet_ids(old) - kept)
            wiring.check_routes(before.routes)

    @on(Event.DELETING, Port)
    def hold_port(self, port: Port) -> None:
        if router := self._router_of(port):
            raise _owned_by(router, port)

    @on(Event.UPDATED, Router)
    def drop_former_gateway(self, old: Router, new: Router) -> None:
        if old.gw_port_id and old.gw_port_id != new.gw_port_id:
            self._ports.remove(self._ports.get(old.gw_port_id))

    @on(Event.UPDATED, Network)
    def keep_network_external(self, old: Network, new: Network) -> None:
        if old.external and not new.external:
            gateways = self.tx.find(Port, network_id=new.id, device_owner=GATEWAY_OWNER)
            floating_ips = self.tx.find(FloatingIp, floating_network_id=new.id)
            if gateways or floating_ips:
                message = f"Network {new.id} must stay external: it has router gateways or floating IPs."
                raise Conflict("ExternalNetworkInUse", message)

    @on(Event.CREATED, Subnet)
    def follow_external_subnet(self, subnet: Subnet) -> None:
        """Give an address to each gateway that has none of this family, while the subnet has any left."""
        if self.settings.follow_neutron:
            return
        for port in self.tx.find(Port, network_id=subnet.network_id, device_owner=GATEWAY_OWNER):
            if router := self._router_of(port):
                wiring = Wiring(self.tx, router)
                served = any(each.ip_version == subnet.ip_version for each in wiring.subnets(port))
                clashes = any(overlap(subnet.cidr, each.cidr) for each in wiring.subnets(*wiring.interfaces))
                if not (served or clashes):
                    with suppress(Conflict):
                        self._ports.change(port, fixed_ips=(*port.fixed_ips, FixedIpRequest(subnet.id)))

    @property
    def _ports(self) -> Service[Port]:
        return self.context.elevated().service(Port)

    def _router_of(self, port: Port) -> Router | None:
        if not (is_interface(port) or port.device_owner == GATEWAY_OWNER):
            return None
        router = self.tx.get(Router, port.device_id)
        return router if router and (is_interface(port) or router.gw_port_id == port.id) else None

    def _with_gateway(self, router: Router, request: GatewayRequest | None) -> Router:
        port = self._ports.get(router.gw_port_id) if router.gw_port_id else None
        if port and not (request and request.network_id == port.network_id):
            for floating_ip in self.tx.find(FloatingIp, router_id=router.id):
                raise Conflict(
                    "RouterExternalGatewayInUseByFloatingIp",
                    f"The gateway of router {router.id} cannot change while floating IPs, such as "
                    f"{floating_ip.floating_ip_address}, need it. Disassociate them first.",
                )
            port = None
        if request is None:
            return replace(router, gw_port_id=None, enable_snat=True)
        self._check_may_ask(router, port, request)
        held = {fixed.ip_address for fixed in port.fixed_ips} if port else set()
        for address in {fixed.ip_address for fixed in request.external_fixed_ips} - {None, *held}:
            if self.tx.find(Subnet, network_id=request.network_id, gateway_ip=address):
                raise BadRequest("BadRequest", f"External IP {address} is the same as the gateway IP.")
        addresses = {"fixed_ips": request.external_fixed_ips} if request.external_fixed_ips else {}
        if port:
            self._ports.change(port, **addresses)
        else:
            network = external_network(self.context.service(Network), request.network_id)
            wiring = Wiring(self.tx, replace(router, gw_port_id=None))
            wiring.check_room_for(self.tx.find(Subnet, network_id=network.id))
            port = self._ports.add(
                network_id=network.id,
                project_id="",
                device_id=router.id,
                device_owner=GATEWAY_OWNER,
                **addresses,
            )
        return replace(router, gw_port_id=port.id, enable_snat=request.enable_snat is not False)

    def _check_may_ask(self, router: Router, gateway: Port | None, request: GatewayRequest) -> None:
        """Anyone may send back what the router already has."""
        held = {FixedIpRequest(ip.subnet_id, ip.ip_address) for ip in (gateway.fixed_ips if gateway else ())}
        operation = "update" if router.key else "create"
        if request.external_fixed_ips and set(request.external_fixed_ips) != held:
            self.caller.authorize(_CHOOSE_ADDRESSES[operation])
        if request.enable_snat is False and router.enable_snat:
            self.caller.authorize(_DISABLE_SNAT[operation])


def _check_hop_sets(router: Router) -> None:
    sets = router.hop_sets
    if len(sets) > MAX_HOP_SETS or len({hop for hops in sets for hop in hops}) > MAX_SHARING_HOPS:
        raise BadRequest(
            "RoutesExhausted",
            f"The routes of router {router.id} with several next hops can use at most {MAX_SHARING_HOPS} "
            f"next hops, in {MAX_HOP_SETS} different sets.",
        )


def _without_null_modes(values: Values) -> Values:
    """A null says that the client does not mind."""
    modes = ("distributed", "ha")
    return {name: value for name, value in values.items() if value is not None or name not in modes}


def _describe(router: Router, gateway: Port | None) -> GatewayInfo | None:
    return GatewayInfo(gateway.network_id, router.enable_snat, gateway.fixed_ips) if gateway else None


def _owned_by(router: Router, port: Port) -> Conflict:
    way_out = "Remove the router's interface" if is_interface(port) else "Unset the router's gateway"
    return Conflict("ServicePortInUse", f"Port {port.id} belongs to router {router.id}. {way_out} instead.")


def _interface_reply(router: Router, port: Port, request: InterfaceRequest) -> Values:
    subnets = [fixed.subnet_id for fixed in port.fixed_ips] if request.port_id else [request.subnet_id]
    return {
        "id": router.id,
        "project_id": port.project_id,
        "tenant_id": port.project_id,
        "port_id": port.id,
        "network_id": port.network_id,
        "subnet_id": subnets[0],
        "subnet_ids": subnets,
    }
