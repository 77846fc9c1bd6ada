"""Neutron's `flavors` and `l3-flavors`."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from baryon_plugins.flavors.model import (
    CENTRALISED,
    DISTRIBUTED,
    MAX_PROFILES,
    ROUTERS,
    NetworkFlavor,
    RouterFlavor,
    ServiceProfile,
)
from controller.model.errors import BadRequest, Conflict, Exhausted, InvalidInput, NotFound
from controller.model.router import Router
from controller.model.values import Id
from controller.services.policy import ADMINS, EVERYONE, Permission
from controller.services.service import Addon, Event, R, Service, action, on
from controller.services.validation import Values
from controller.services.views import render
from controller.store.tables import rows_of

_STOCK = {
    DISTRIBUTED: "Routes on every node. A floating IP is on its instance's node, if that has the link.",
    CENTRALISED: "Routes on the gateway node alone, floating IPs included.",
}
# Marks that the stock was made, so that an admin can delete it for good.
_STOCKED = "stocked/flavors"
_OWED: Sequence[Values] = [{}]


def _stock_id(kind: str, name: str) -> str:
    """The same in every cloud, so that an import makes no second one."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"baryon:{kind}/{name}"))


class _StockedService(Service[R]):
    """The first list of either kind makes the flavors that come with Baryon."""

    operations = frozenset({"list", "show", "create", "update", "delete"})
    admin_only = True

    def owed(self, filters: Mapping[str, Sequence[str]]) -> Sequence[Values]:
        return [] if self.tx.cursor(_STOCKED) else _OWED

    def add_all(self, requests: Sequence[Values]) -> list[R]:
        if requests is not _OWED:
            return super().add_all(requests)
        self.tx.move_cursor(_STOCKED, 1)
        for name, description in _STOCK.items():
            profile = ServiceProfile(id=_stock_id("profile", name), driver=name, description=description)
            flavor = NetworkFlavor(
                id=_stock_id("flavor", name),
                name=name,
                description=description,
                service_type="L3_ROUTER_NAT",
                service_profiles=(profile.id,),
            )
            for each in (profile, flavor):
                if not self.tx.get(type(each), each.id):
                    self.tx.insert([each])
        return []


class ServiceProfileService(_StockedService[ServiceProfile]):
    model = ServiceProfile
    paths = ("/v2.0/service_profiles", "/v2.0/service-profiles")

    def checked(self, resource: ServiceProfile) -> ServiceProfile:
        if resource.driver and not resource.routing:
            message = f"There is no driver {resource.driver!r}. Choose {DISTRIBUTED} or {CENTRALISED}."
            raise NotFound("ServiceProfileDriverNotFound", message)
        if not (resource.driver or resource.metainfo):
            raise BadRequest("ServiceProfileEmpty", "A service profile needs either a driver or metainfo.")
        return resource

    def update(self, old: ServiceProfile, values: Values) -> ServiceProfile:
        if values.get("driver", old.driver) != old.driver:
            self.release(old)
        return super().update(old, values)

    def release(self, resource: ServiceProfile) -> None:
        rows = rows_of(NetworkFlavor, "service_profiles").c
        for flavor_id in self.tx.scalars(sa.select(rows.owner_id).where(rows.value == resource.id)):
            message = f"Service profile {resource.id} is in use. Remove it from flavor {flavor_id} first."
            raise Conflict("ServiceProfileInUse", message)


@dataclass(frozen=True)
class ProfileId:
    id: Id


@dataclass(frozen=True)
class ProfileToAdd:
    service_profile: ProfileId


@dataclass(frozen=True)
class ProfileToRemove:
    service_profile_id: Id


class NetworkFlavorService(_StockedService[NetworkFlavor]):
    model = NetworkFlavor
    paths = ("/v2.0/flavors",)
    extensions = (("flavors", "Neutron Service Flavors"), ("l3-flavors", "Router Flavor Extension"))
    readers = EVERYONE

    def not_found(self, id_: str) -> NotFound:
        return NotFound("FlavorNotFound", f"Flavor {id_} could not be found.")

    def checked(self, resource: NetworkFlavor) -> NetworkFlavor:
        profiles = map(self.context.service(ServiceProfile).get, resource.service_profiles)
        if len({each.routing for each in profiles} - {None}) > 1:
            raise InvalidInput("service_profiles", f"one is {DISTRIBUTED} and another {CENTRALISED}")
        return resource

    def release(self, resource: NetworkFlavor) -> None:
        for router in self.tx.find(RouterFlavor, flavor_id=resource.id):
            raise Conflict("FlavorInUse", f"Flavor {resource.id} is in use by router {router.id}.")

    @action(
        "POST",
        path="service_profiles",
        gives={"service_profile": ServiceProfile},
        status=201,
        needs=Permission("create_flavor_service_profile", ADMINS),
    )
    def add_service_profile(self, flavor: NetworkFlavor, body: ProfileToAdd) -> Values:
        profiles = self.context.service(ServiceProfile)
        profile = profiles.get(body.service_profile.id)
        if profile.id in flavor.service_profiles:
            message = f"Flavor {flavor.id} already has service profile {profile.id}."
            raise Conflict("FlavorServiceProfileBindingExists", message)
        if len(flavor.service_profiles) >= MAX_PROFILES:
            raise InvalidInput("service_profile", f"a flavor has at most {MAX_PROFILES}")
        self.change(flavor, service_profiles=(*flavor.service_profiles, profile.id))
        return {"service_profile": render(profiles, [profile])[0]}

    @action(
        "DELETE",
        path="service_profiles/{service_profile_id}",
        needs=Permission("delete_flavor_service_profile", ADMINS),
    )
    def remove_service_profile(self, flavor: NetworkFlavor, body: ProfileToRemove) -> None:
        kept = tuple(each for each in flavor.service_profiles if each != body.service_profile_id)
        if kept == flavor.service_profiles:
            message = f"Flavor {flavor.id} does not have service profile {body.service_profile_id}."
            raise NotFound("FlavorServiceProfileBindingNotFound", message)
        self.change(flavor, service_profiles=kept)

    @on(Event.UPDATED, Router)
    def keep_centralised(self, old: Router, new: Router) -> None:
        if new.distributed and not old.distributed and (chosen := self.tx.get(RouterFlavor, new.id)):
            _check_modes(new, chosen)


class RouterFlavors(Addon[RouterFlavor]):
    model = RouterFlavor

    def revise(self, resource: Router, old: RouterFlavor | None, values: Values) -> RouterFlavor:
        chosen = super().revise(resource, old, values)
        if chosen.flavor_id:
            chosen = replace(chosen, centralised=self._routing(chosen.flavor_id) == CENTRALISED)
            _check_modes(resource, chosen)
        return chosen

    def _routing(self, flavor_id: str) -> str | None:
        flavor = self.context.service(NetworkFlavor).get(flavor_id)
        if flavor.service_type != ROUTERS:
            message = f"Flavor {flavor.id} is for {flavor.service_type}, and a router needs {ROUTERS}."
            raise BadRequest("InvalidFlavorServiceType", message)
        if not flavor.enabled:
            raise Exhausted("FlavorDisabled", f"Flavor {flavor.name or flavor.id} is disabled.")
        profiles = [
            each for each in self.tx.among(ServiceProfile, "id", flavor.service_profiles) if each.routing
        ]
        if not profiles:
            message = f"Flavor {flavor.name or flavor.id} has no service profile with a driver."
            raise NotFound("FlavorServiceProfileBindingNotFound", message)
        if not any(each.enabled for each in profiles):
            message = f"The service profile of flavor {flavor.name or flavor.id} is disabled."
            raise Exhausted("ServiceProfileDisabled", message)
        return profiles[0].routing


def _check_modes(router: Router, chosen: RouterFlavor) -> None:
    if router.distributed and chosen.centralised:
        raise InvalidInput("distributed", f"the router's flavor {chosen.flavor_id} is {CENTRALISED}")
