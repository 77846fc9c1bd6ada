"""How Octavia's load balancers are imported."""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace

from controller.apps.loadbalancer.api.offers import FlavorData, ZoneData
from controller.apps.loadbalancer.model import (
    VIP_OWNER,
    Flavor,
    FlavorProfile,
    HealthMonitor,
    L7Policy,
    L7Rule,
    Listener,
    LoadBalancer,
    Member,
    Pool,
    Zone,
    ZoneProfile,
)
from controller.apps.loadbalancer.values import OWN_PROVIDER, PROVIDERS
from controller.importing.inventory import OBSTACLE, Inventory
from controller.importing.step import ImportStep
from controller.model.errors import Conflict
from controller.model.floatingip import FloatingIp
from controller.model.port import Port
from controller.model.values import canonical_address
from controller.services.service import Context
from controller.services.validation import Values

# In a policy or a rule, its listener. Without either, that could let through what the source does not.
_GUARDED = "listeners"


def translate(inventory: Inventory) -> None:
    ports = {port["id"]: port for port in inventory.of("port")}
    for port in ports.values():
        if port.get("device_owner") == VIP_OWNER:  # of another Baryon. Its load balancer takes it again
            port["device_owner"] = ""
    names = {group["id"]: group.get("name") for group in inventory.of("security_group")}
    for balancer in inventory.of("loadbalancer"):
        for name in ("provider", "vip_sg_ids", "vip_qos_policy_id"):  # the last two come with the port
            balancer.pop(name, None)
        balancer["additional_vips"] = [
            {name: vip[name] for name in ("subnet_id", "ip_address")}
            for vip in balancer.get("additional_vips") or ()
        ]
        # Octavia's own group opens what the listeners say, as having no group does here.
        port = ports.get(balancer["vip_port_id"], {})
        if any(names.get(group) == f"lb-{balancer['id']}" for group in port.get("security_groups", ())):
            port["security_groups"] = []
    for kind, parent in (("listener", "loadbalancer"), ("pool", "loadbalancer"), ("healthmonitor", "pool")):
        for part in inventory.of(kind):
            for each in part.get(f"{parent}s", ()):
                part[f"{parent}_id"] = each["id"]
    for pool in inventory.of("pool"):
        if persistence := pool.get("session_persistence"):
            pool["session_persistence"] = {name: value for name, value in persistence.items() if value}
    _translate_l7(inventory)
    _translate_offers(inventory)


def _translate_l7(inventory: Inventory) -> None:
    policies = inventory.of("l7policy")
    policies.sort(key=lambda policy: policy.get("position") or 0)  # each must find those before it
    listeners = {policy["id"]: policy.get("listener_id") for policy in policies}
    for policy in policies:
        policy[_GUARDED] = [listeners[policy["id"]]]
    for rule in inventory.of("l7rule"):
        rule[_GUARDED] = [listeners.get(rule.get("l7policy_id"))]
    read = {each["id"] for each in (*policies, *inventory.of("l7rule"))}
    for kind, parts in (("listener", "l7policies"), ("l7policy", "rules")):
        for item in inventory.of(kind):
            if not read.issuperset(each["id"] for each in item.get(parts) or ()):
                item[OBSTACLE] = f"The source did not list all of its {parts}. Run the import again."


def _translate_offers(inventory: Inventory) -> None:
    for zone in inventory.of("loadbalancer_zone"):  # Octavia's have only names
        zone.setdefault("id", str(uuid.uuid5(uuid.NAMESPACE_URL, f"loadbalancer_zone/{zone.get('name')}")))
    for kind, field, data in (
        ("loadbalancer_flavor_profile", "flavor_data", FlavorData),
        ("loadbalancer_zone_profile", "availability_zone_data", ZoneData),
    ):
        known = {each.name for each in fields(data)}
        for profile in inventory.of(kind):
            if profile.get("provider_name") not in PROVIDERS:
                profile["provider_name"] = OWN_PROVIDER
            # The other keys describe amphorae.
            with suppress(ValueError, KeyError, TypeError, AttributeError):
                if not known.issuperset(held := json.loads(profile[field])):
                    profile[field] = json.dumps({name: held[name] for name in held if name in known})


class _OctaviaStep(ImportStep):
    service_type = "load-balancer"
    ignored = ("vnic_type", _GUARDED)


class FlavorProfiles(_OctaviaStep):
    model = FlavorProfile


class Flavors(_OctaviaStep):
    model = Flavor


class ZoneProfiles(_OctaviaStep):
    model = ZoneProfile


class Zones(_OctaviaStep):
    model = Zone


class Balancers(_OctaviaStep):
    model = LoadBalancer
    before = (FloatingIp,)
    after = (Zone,)
    dispensable = ("flavor_id", "availability_zone")
    refers = ("vip_network_id", "vip_subnet_id")

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        """Each takes over the port that holds its addresses, which Octavia keeps disabled."""
        ports, service = context.service(Port), context.service(LoadBalancer)
        for values in requests:
            port = ports.get(values.get("vip_port_id") or "")
            if values["id"] not in port.device_id:
                raise Conflict("PortInUse", f"Its VIP's port {port.id} belongs to {port.device_id!r}.")
            ports.save(port, replace(port, device_owner="", device_id="", admin_state_up=True))
            new = service.add(**values)
            service.save(new, replace(new, borrows_port=not port.name.endswith(f"lb-{new.id}")))


class Listeners(_OctaviaStep):
    model = Listener
    filters = closes = True
    dispensable = ("default_pool_id",)


class Pools(_OctaviaStep):
    model = Pool


class Members(_OctaviaStep):
    model = Member
    refers = ("subnet_id",)

    def update(self, context: Context, old: Member, values: Values) -> None:
        super().update(context, old, values | {"address": canonical_address(values["address"])})


class Monitors(_OctaviaStep):
    model = HealthMonitor


class Policies(_OctaviaStep):
    model = L7Policy
    filters = True
    guards = (_GUARDED,)


class Rules(Policies):
    model = L7Rule  # type: ignore[assignment]


STEPS = (
    *(FlavorProfiles, Flavors, ZoneProfiles, Zones),
    *(Balancers, Listeners, Pools, Members, Monitors, Policies, Rules),
)
