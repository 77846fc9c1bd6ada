"""Flavors and availability zones, which admins offer, and the profiles that say what each means."""

import json
from dataclasses import dataclass, fields
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from controller.apps.loadbalancer.api.base import octavia_paths, octavia_rule
from controller.apps.loadbalancer.model import Flavor, FlavorProfile, LoadBalancer, Offer, Zone, ZoneProfile
from controller.model.errors import Conflict, InvalidInput
from controller.model.values import Id, Text, closed
from controller.services.policy import ADMINS, EVERYONE
from controller.services.service import Context, Service
from controller.services.validation import Values, parse
from controller.store.transaction import Transaction

F = TypeVar("F", bound=Offer)


@closed
@dataclass(frozen=True)
class FlavorData:
    loadbalancer_topology: Annotated[
        Literal["SINGLE", "ACTIVE_STANDBY"],
        "SINGLE or ACTIVE_STANDBY. With either one haproxy runs and starts on another node if its own fails.",
    ] = "SINGLE"


@closed
@dataclass(frozen=True)
class ZoneData:
    compute_zone: Annotated[Text | None, "The zone of the nodes that are preferred for haproxy."] = None
    valid_vip_networks: Annotated[tuple[Id, ...], "The networks that a VIP may be on. By default any."] = ()
    management_network: Annotated[Id | None, "Unused: shims reach the controller from their nodes."] = None


def capabilities(data: type[Any]) -> list[Values]:
    return [{"name": each.name, "description": vars(each.type)["__metadata__"][0]} for each in fields(data)]


def _read(data: type[Any], text: str, field: str) -> Any:
    try:
        return parse(data, json.loads(text), field)
    except (ValueError, RecursionError):
        raise InvalidInput(field, "it is not JSON") from None


def zone_data(tx: Transaction, name: str | None) -> ZoneData:
    for zone in tx.find(Zone, name=name) if name else ():
        [profile] = tx.among(ZoneProfile, "id", [zone.availability_zone_profile_id])
        data: ZoneData = _read(ZoneData, profile.availability_zone_data, "availability_zone_data")
        return data
    return ZoneData()


def apply_offers(context: Context, values: Values) -> Values:
    """Check a new load balancer's flavor and zone. The flavor decides the provider."""
    if name := values.get("availability_zone"):
        if not any(zone.enabled for zone in context.tx.find(Zone, name=name)):
            raise InvalidInput("availability_zone", f"no enabled zone is named {name!r}")
        networks = zone_data(context.tx, name).valid_vip_networks
        if networks and values["vip_network_id"] not in networks:
            raise InvalidInput("availability_zone", f"its VIPs are on the networks {', '.join(networks)}")
    if not (flavor_id := values.get("flavor_id")):
        return values
    if not ((flavor := context.tx.get(Flavor, flavor_id)) and flavor.enabled):
        raise InvalidInput("flavor_id", f"no enabled flavor has the id {flavor_id}")
    provider = context.elevated().service(FlavorProfile).get(flavor.flavor_profile_id).provider_name
    if values.get("provider", provider) != provider:
        raise InvalidInput("provider", f"the flavor is for {provider}")
    return values | {"provider": provider}


class _OfferService(Service[F]):
    operations = frozenset({"list", "show", "create", "update", "delete"})
    admin_only = refuses_lists = True
    # The kind that uses one, that kind's field, and the field of its own that it holds.
    used_as: ClassVar[tuple[type[Any], str, str]]

    @classmethod
    def rule_for(cls, operation: str) -> str:
        return octavia_rule(cls.rule_noun, operation)

    def get(self, id_: str) -> F:
        self.caller.authorize(self.permission("get"))
        return super().get(id_)

    def release(self, resource: F) -> None:
        self._check_unused(resource, "deleted")

    def _check_unused(self, resource: F, change: str) -> None:
        model, field, own = self.used_as
        for user in self.tx.find(model, **{field: getattr(resource, own)}):
            message = f"The {self.kind.spoken} {resource.name} cannot be {change}: {user.id} uses it."
            raise Conflict("ObjectInUse", message)

    def _check_name(self, resource: F) -> None:
        if any(each.id != resource.id for each in self.tx.find(self.model, name=resource.name)):
            raise Conflict("RecordAlreadyExists", f"Another {self.kind.spoken} is named {resource.name!r}.")


class _ProfileService(_OfferService[F]):
    def revise(self, old: F, values: Values) -> F:
        if any(value != getattr(old, name) for name, value in values.items() if name != "name"):
            self._check_unused(old, "changed, but for its name")
        return super().revise(old, values)


class FlavorProfileService(_ProfileService[FlavorProfile]):
    model = FlavorProfile
    paths = octavia_paths("flavorprofiles")
    wrappers = ("flavorprofile", "flavorprofiles")
    rule_noun = "flavor-profile"
    used_as = (Flavor, "flavor_profile_id", "id")

    def checked(self, resource: FlavorProfile) -> FlavorProfile:
        _read(FlavorData, resource.flavor_data, "flavor_data")
        return resource


class ZoneProfileService(_ProfileService[ZoneProfile]):
    model = ZoneProfile
    paths = octavia_paths("availabilityzoneprofiles")
    wrappers = ("availability_zone_profile", "availability_zone_profiles")
    rule_noun = "availability-zone-profile"
    used_as = (Zone, "availability_zone_profile_id", "id")

    def checked(self, resource: ZoneProfile) -> ZoneProfile:
        _read(ZoneData, resource.availability_zone_data, "availability_zone_data")
        return resource


class FlavorService(_OfferService[Flavor]):
    model = Flavor
    paths = octavia_paths("flavors")
    wrappers = ("flavor", "flavors")
    readers, writers = EVERYONE, ADMINS
    rule_noun = "flavor"
    used_as = (LoadBalancer, "flavor_id", "id")

    def checked(self, resource: Flavor) -> Flavor:
        self._check_name(resource)
        self.context.service(FlavorProfile).get(resource.flavor_profile_id)
        return resource


class ZoneService(_OfferService[Zone]):
    model = Zone
    paths = octavia_paths("availabilityzones")
    wrappers = ("availability_zone", "availability_zones")
    readers, writers = EVERYONE, ADMINS
    rule_noun = "availability-zone"
    used_as = (LoadBalancer, "availability_zone", "name")
    default_order = ("name",)

    def get(self, id_: str) -> Zone:
        """Octavia knows it by its name."""
        return next(iter(self.find(self.table.c.name == id_)), None) or super().get(id_)

    def checked(self, resource: Zone) -> Zone:
        self._check_name(resource)
        self.context.service(ZoneProfile).get(resource.availability_zone_profile_id)
        return resource
