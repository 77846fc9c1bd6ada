"""How routers, floating IPs and port forwardings are imported."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from controller.apps.routing.api.wiring import Wiring
from controller.importing.accepting import AcceptedItem
from controller.importing.inventory import OBSTACLE, Inventory, adopt_port
from controller.importing.report import Item
from controller.importing.step import ImportStep
from controller.model.errors import Malformed
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.port import FLOATING_OWNER, GATEWAY_OWNER, ROUTER_INTERFACE_PREFIX, Port
from controller.model.port_forwarding import PortForwarding
from controller.model.router import GatewayRequest, Router
from controller.model.subnet import Subnet
from controller.model.values import Id
from controller.services.service import Context
from controller.services.shared_rules import external_network
from controller.services.validation import Values, parse

_HA_OWNER = "network:router_ha_interface"
_UNNEEDED_OWNERS = {
    _HA_OWNER: "Gateways fail over without VRRP.",
    "network:router_centralized_snat": "A router reaches its gateway node without a port of its own.",
    "network:floatingip_agent_gateway": "A node translates floating IPs without an address of its own.",
}
# Only with one of these does Neutron check that the router is the port's project's.
_INTERFACE_OWNERS = (
    ROUTER_INTERFACE_PREFIX,
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
)


def translate(inventory: Inventory) -> None:
    _drop_plumbing(inventory)
    for port in inventory.of("port"):
        if (owner := port.get("device_owner", "")) in _INTERFACE_OWNERS:
            adopt_port(port, device_owner=ROUTER_INTERFACE_PREFIX)
        elif owner.startswith(ROUTER_INTERFACE_PREFIX):
            port[OBSTACLE] = (
                "Its device_owner is none of Neutron's, and Baryon would take it for an interface."
            )
    _split_routers(inventory)


def _drop_plumbing(inventory: Inventory) -> None:
    ports = inventory.of("port")
    used = {port["network_id"] for port in ports if port.get("device_owner") != _HA_OWNER}
    vrrp = {port["network_id"] for port in ports} - used
    vrrp |= {
        network["id"]
        for network in inventory.of("network")
        if network.get("name", "").startswith("HA network ") and not network.get("project_id")
    } - used
    subnets = {subnet["id"] for subnet in inventory.of("subnet") if subnet.get("network_id") in vrrp}
    inventory.drop("network", vrrp, _UNNEEDED_OWNERS[_HA_OWNER])
    inventory.drop("subnet", subnets, _UNNEEDED_OWNERS[_HA_OWNER])
    for owner, reason in _UNNEEDED_OWNERS.items():
        inventory.drop("port", {port["id"] for port in ports if port.get("device_owner") == owner}, reason)


def _split_routers(inventory: Inventory) -> None:
    """A router comes before its ports, and its gateway and routes after them."""
    ports: dict[tuple[str, str], Item] = {}
    for port in inventory.of("port"):
        if port.get("device_owner") == GATEWAY_OWNER:
            adopt_port(port)
            if not inventory.is_partial:
                port[OBSTACLE] = "It is not its router's first gateway, and a router of Baryon's has one."
            ports.setdefault((port["device_id"], port["network_id"]), port)
    gateways, routes = [], []
    for router in inventory.of("router"):
        named = {"id": router["id"], "name": router.get("name")}
        router.pop("external_gateways", None)
        guarded = {"enable_ndp_proxy": router.pop("enable_ndp_proxy", None)}
        if listed := router.pop("routes", None):
            routes.append(named | {"routes": listed})
        if info := router.pop("external_gateway_info", None):
            port = ports.get((router["id"], info["network_id"]), {})
            port.pop(OBSTACLE, None)
            if router.get("qos_policy_id") == info.get("qos_policy_id"):  # Neutron shows it in both places
                router.pop("qos_policy_id", None)
            gateways.append(named | guarded | info | {"gw_port_id": port.get("id")})
    if "router" in inventory.resources:
        inventory.resources.update({Gateways.name: gateways, Routes.name: routes})


class Routers(ImportStep):
    model = Router
    before = (Port,)
    ignored = ("gw_port_id", "ha_vr_id")
    # Nodes, and so zones, are added after an import.
    dispensable = set_directly = set_later = ("availability_zone_hints",)


class _RouterPart(ImportStep):
    model = Router
    follows = Port
    inside = ("router", "id")

    def accept(self, item: Item) -> AcceptedItem:
        candidate = super().accept(item)
        del candidate.values["name"], candidate.values["project_id"]
        return candidate

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            self.update(context, context.service(Router).get(values["id"]), values)


class Gateways(_RouterPart):
    name = "router_gateway"
    ignored = ("gw_port_id",)
    restrictions = ("enable_ndp_proxy",)

    def accept(self, item: Item) -> AcceptedItem:
        own = ("network_id", "enable_snat", "external_fixed_ips")
        nested = self.kind.by_api_name.keys() & {f"external_gateway_info.{name}" for name in item}
        added = {name: item[name.partition(".")[2]] for name in nested}
        rest = {
            name: item[name]
            for name in item
            if name not in own and f"external_gateway_info.{name}" not in added
        }
        candidate = super().accept(rest | added)
        if not item["gw_port_id"]:
            raise Malformed("The source lists no port for it.")
        candidate.values["gw_port_id"] = parse(Id, item["gw_port_id"], "gw_port_id")
        candidate.values["enable_snat"] = parse(bool, item.get("enable_snat", True), "enable_snat")
        return candidate

    def held(self, context: Context, ids: Collection[str]) -> list[Router]:
        return [router for router in super().held(context, ids) if router.gw_port_id]

    def update(self, context: Context, old: Router, values: Values) -> None:
        routers, port = context.service(Router), context.service(Port).get(values["gw_port_id"])
        if old.gw_port_id != port.id:
            external_network(context.service(Network), port.network_id)
            subnets = context.tx.find(Subnet, network_id=port.network_id)
            Wiring(context.tx, replace(old, gw_port_id=None)).check_room_for(subnets)
            old = routers.save(old, replace(old, gw_port_id=port.id))
        added = {name: value for name, value in values.items() if self.kind.attributes[name].added_by}
        routers.change(
            old, external_gateway_info=GatewayRequest(port.network_id, values["enable_snat"]), **added
        )

    def remove(self, context: Context, old: Router) -> None:
        context.service(Router).change(old, external_gateway_info=None)

    def close(self, context: Context, old: Router, item: Item) -> None:
        """Without source NAT, the outside may call instances by their own addresses."""
        if item.get("enable_snat", True) and not old.enable_snat:
            context.tx.update([replace(old, enable_snat=True)])


class Routes(_RouterPart):
    name = "router_routes"

    def held(self, context: Context, ids: Collection[str]) -> list[Router]:
        return [router for router in super().held(context, ids) if router.routes]

    def remove(self, context: Context, old: Router) -> None:
        context.service(Router).change(old, routes=())

    def close(self, context: Context, old: Router, item: Item) -> None:
        wanted = {(str(each.get("destination")), str(each.get("nexthop"))) for each in item.get("routes", ())}
        kept = tuple(each for each in old.routes if (each.destination, each.nexthop) in wanted)
        context.tx.update([replace(old, routes=kept)] if kept != old.routes else [])


class FloatingIps(ImportStep):
    model = FloatingIp
    ignored = ("qos_network_policy_id",)
    dispensable = ("port_id", "router_id")

    def __init__(self, inventory: Inventory) -> None:
        super().__init__(inventory)
        own = (port for port in inventory.of("port") if port.get("device_owner") == FLOATING_OWNER)
        # A project may give a port of its own network any device_id.
        self._ports = {(str(port.get("device_id")), str(port.get("network_id"))): port["id"] for port in own}

    def accept(self, item: Item) -> AcceptedItem:
        # Neutron's API does not show it. Its driver names it, when it asks about one that is not committed.
        named = item.get("floating_port_id")
        if not (port_id := named or self._ports.get((item["id"], str(item.get("floating_network_id"))))):
            raise Malformed("The source lists no port that holds its address.")
        return super().accept(item | {"floating_port_id": port_id})

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        for values in requests:
            external_network(context.service(Network), values["floating_network_id"])
            own = context.service(Port).get(values["floating_port_id"])
            held = [(own.network_id, fixed.ip_address) for fixed in own.fixed_ips]
            if (values["floating_network_id"], values.get("floating_ip_address")) not in held:
                raise Malformed(f"Its port {own.id} does not have its address.")
            unpointed = {name: values[name] for name in values if self.kind.attributes[name].stored}
            unpointed |= dict.fromkeys(("port_id", "fixed_ip_address", "router_id"))
            self.update(context, context.tx.insert([FloatingIp(**unpointed)])[0], values)

    def update(self, context: Context, old: FloatingIp, values: Values) -> None:
        values = dict(values)
        if not values.get("port_id"):
            values["fixed_ip_address"] = None
            values.pop("router_id", None)  # its port forwardings choose it
        super().update(context, old, values)

    def close(self, context: Context, old: FloatingIp, item: Item) -> None:
        if (old.port_id, old.fixed_ip_address) != (item.get("port_id"), item.get("fixed_ip_address")):
            self.update(context, old, {"port_id": None})


class PortForwardings(ImportStep):
    model = PortForwarding

    def close(self, context: Context, old: PortForwarding, item: Item) -> None:
        self.remove(context, old)


STEPS = (Routers, Gateways, Routes, FloatingIps, PortForwardings)
