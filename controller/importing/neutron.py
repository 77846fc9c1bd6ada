"""Brings what Neutron and Octavia show to the form of Baryon's own resources."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from netaddr import IPSet

from controller.apps.loadbalancer.model import VIP_OWNER
from controller.importing.inventory import Inventory
from controller.importing.report import Item, Remark, Verdict, remark
from controller.model.errors import Malformed
from controller.model.port import (
    DHCP_OWNER,
    GATEWAY_OWNER,
    MULTICAST,
    ROUTER_INTERFACE_PREFIX,
    TRUSTED_OWNER_PREFIX,
    AddressPair,
    dhcp_device,
)
from controller.model.rbac_policy import AS_EXTERNAL, AS_SHARED
from controller.services.validation import parse

GATEWAY, ROUTES = "router_gateway", "router_routes"
# The key of an item's reason to be left out, where that takes other items to see.
OBSTACLE = "baryon:obstacle"

_HA_OWNER = "network:router_ha_interface"
_UNNEEDED_OWNERS = {
    _HA_OWNER: "Gateways fail over without VRRP.",
    "network:router_centralized_snat": "A router reaches its gateway node without a port of its own.",
    "network:floatingip_agent_gateway": "A node translates floating IPs without an address of its own.",
}
# The second holds OVN's metadata address, to which guests have a route.
_DHCP_OWNERS = (DHCP_OWNER, "network:distributed")
_INTERFACE_OWNERS = (ROUTER_INTERFACE_PREFIX, "network:ha_router_replicated_interface")
_PLAIN_VIFS = (None, "ovs", "unbound", "binding_failed")


def translate(inventory: Inventory) -> list[Remark]:
    """Changes the inventory in place."""
    remarks = [*_drop_plumbing(inventory), *_ports(inventory), *_qos_rules(inventory)]
    _networks(inventory)
    _sharing(inventory)
    _routers(inventory)
    _balancers(inventory)
    for forwarding in inventory.of("port_forwarding"):
        for side in ("external_port", "internal_port"):
            first, _, last = str(forwarding.pop(f"{side}_range", None) or "").partition(":")
            if last not in ("", first):
                forwarding[OBSTACLE] = "Baryon forwards single ports, not ranges."
            elif first:
                forwarding[side] = first
    return remarks


def _drop_plumbing(inventory: Inventory) -> Iterator[Remark]:
    ports = inventory.of("port")
    used = {port["network_id"] for port in ports if port.get("device_owner") != _HA_OWNER}
    vrrp = {port["network_id"] for port in ports} - used
    vrrp |= {
        network["id"]
        for network in inventory.of("network")
        if network.get("name", "").startswith("HA network ") and not network.get("project_id")
    } - used
    served = {subnet["network_id"] for subnet in inventory.of("subnet") if subnet.get("enable_dhcp")}

    def why_unneeded(kind: str, item: Item) -> str | None:
        if kind != "port":
            return _UNNEEDED_OWNERS[_HA_OWNER] if item.get("network_id", item["id"]) in vrrp else None
        if item.get("device_owner") in _DHCP_OWNERS and item["network_id"] not in served:
            return "No subnet of its network has DHCP."
        return _UNNEEDED_OWNERS.get(item.get("device_owner", ""))

    for kind in ("network", "subnet", "port"):
        reasons = [(item, why_unneeded(kind, item)) for item in inventory.of(kind)]
        inventory.of(kind)[:] = [item for item, reason in reasons if not reason]
        yield from (remark(Verdict.UNNEEDED, kind, item, reason) for item, reason in reasons if reason)


def _ports(inventory: Inventory) -> Iterator[Remark]:
    hybrid: Counter[str] = Counter()
    trunks = {
        each["port_id"]: trunk for trunk in inventory.of("trunk") for each in (trunk, *trunk["sub_ports"])
    }
    for port in inventory.of("port"):
        owner = port.get("device_owner", "")
        if owner == VIP_OWNER:  # of another Baryon. Its load balancer takes it again
            port["device_owner"] = owner = ""
        elif owner in _DHCP_OWNERS:
            port |= {"device_owner": DHCP_OWNER, "device_id": dhcp_device(port["network_id"])}
        elif owner.startswith(_INTERFACE_OWNERS):
            port["device_owner"] = ROUTER_INTERFACE_PREFIX
        if owner in (*_DHCP_OWNERS, GATEWAY_OWNER) or owner.startswith(_INTERFACE_OWNERS):
            for name in ("binding:host_id", "binding:profile"):  # Baryon places these itself
                port.pop(name, None)
        if owner.startswith(TRUSTED_OWNER_PREFIX):  # Neutron filters none of them either
            port |= {"port_security_enabled": False, "security_groups": [], "allowed_address_pairs": []}
            continue
        port.setdefault("security_groups", [])
        yield from _unicast_pairs(port)
        if (port.get("binding:vif_details") or {}).get("ovs_hybrid_plug"):
            hybrid[port["binding:host_id"]] += 1
        if (vif_type := port.get("binding:vif_type")) not in _PLAIN_VIFS:
            reason = f"It is plugged as {vif_type}, and carries nothing until it is plugged as ovs."
            yield remark(Verdict.PARTLY, "port", port, reason)
        port.pop("trunk_details", None)
        if trunk := trunks.get(port["id"]):
            reason = f"It keeps its addresses, but its trunk {trunk.get('name')} ({trunk['id']}) is left out."
            yield remark(Verdict.PARTLY, "port", port, reason)
    for host, count in sorted(hybrid.items()):
        reason = (
            f"The hybrid plug is on {count} of its ports. Their old iptables rules stay in force beside "
            "Baryon's until they are removed, or the guests are plugged again."
        )
        yield remark(Verdict.PARTLY, "host", {"id": host}, reason)


def _unicast_pairs(port: Item) -> Iterator[Remark]:
    """Older clouds took pairs with multicast addresses, for which the port would lose its others too."""
    pairs = port.get("allowed_address_pairs") or []
    with suppress(Malformed):  # which is reported with the port
        for raw, pair in zip(list(pairs), parse(tuple[AddressPair, ...], pairs, ""), strict=True):
            if pair.has_multicast:
                pairs.remove(raw)
                rest = IPSet([pair.ip_address]) - MULTICAST
                pairs += [raw | {"ip_address": str(block)} for block in rest.iter_cidrs()]
                reason = f"It goes without the multicast part of its address pair {pair.ip_address}."
                yield remark(Verdict.PARTLY, "port", port, reason)


def _qos_rules(inventory: Inventory) -> Iterator[Remark]:
    """A policy shows all of its rules, also those of types that were not asked for."""
    if "bandwidth_limit_rule" in inventory.resources:
        for policy in inventory.of("qos_policy"):
            for rule in policy.get("rules", ()):
                if (kind := f"{rule['type']}_rule") not in inventory.resources:
                    reason = f"Baryon does not offer this. Its policy is {policy['name']} ({policy['id']})."
                    yield remark(Verdict.LEFT_OUT, kind, rule, reason)


def _networks(inventory: Inventory) -> None:
    for network in inventory.of("network"):
        if segments := network.get("segments"):
            network[OBSTACLE] = f"It has {len(segments)} segments, and a network of Baryon's has one."
        elif not network.get("provider:network_type"):
            network[OBSTACLE] = "The source shows no segment for it."


def _sharing(inventory: Inventory) -> None:
    """A flag would open its resource to every project, but is also shown for a policy that names one."""
    policies = inventory.of("rbac_policy")
    policies.sort(key=lambda policy: policy["object_type"] == "subnetpool")  # after its address scope
    for policy in policies:
        policy["target_tenant"] = policy.pop("target_project", None) or policy.get("target_tenant")
    items = {item["id"]: item for listed in inventory.resources.values() for item in listed}
    for policy in policies:
        flag = {AS_SHARED: "shared", AS_EXTERNAL: "router:external"}.get(policy["action"], "")
        items.get(policy["object_id"], {}).pop(flag, None)


def _routers(inventory: Inventory) -> None:
    """A router comes before its ports, and its gateway and routes after them."""
    ports: dict[tuple[str, str], Item] = {}
    for port in inventory.of("port"):
        if port.get("device_owner") == GATEWAY_OWNER:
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
        inventory.resources.update({GATEWAY: gateways, ROUTES: routes})


def _balancers(inventory: Inventory) -> None:
    ports = {port["id"]: port for port in inventory.of("port")}
    names = {group["id"]: group.get("name") for group in inventory.of("security_group")}
    for balancer in inventory.of("loadbalancer"):
        balancer.pop("provider", None)
        balancer["additional_vips"] = [
            {name: vip[name] for name in ("subnet_id", "ip_address")}
            for vip in balancer.get("additional_vips") or ()
        ]
        # Octavia's own group says what the listeners say.
        port = ports.get(balancer["vip_port_id"], {})
        groups = port.get("security_groups", ()) if port.get("device_owner") else ()
        if any(names.get(group) != f"lb-{balancer['id']}" for group in groups):
            balancer[OBSTACLE] = "Its VIP has a security group, and a VIP of Baryon's has none."
    for kind, parent in (("listener", "loadbalancer"), ("pool", "loadbalancer"), ("healthmonitor", "pool")):
        for part in inventory.of(kind):
            for each in part.get(f"{parent}s", ()):
                part[f"{parent}_id"] = each["id"]
    for pool in inventory.of("pool"):
        if persistence := pool.get("session_persistence"):
            pool["session_persistence"] = {name: value for name, value in persistence.items() if value}
