"""Flavors and service profiles in the API."""

from tests.features.flavors.support import stock
from tests.support.client import refused


def test_a_flavor_leads_to_one_driver_and_stays_while_a_router_has_it(api):
    assert sorted(api.names("flavor")) == ["centralised", "distributed"]
    with refused("404 ServiceProfileDriverNotFound"):
        api.create("service_profile", driver="vendor.Driver")
    with refused("400 ServiceProfileEmpty"):
        api.create("service_profile")
    profile = api.create("service_profile", driver=" Centralized", enabled=False)
    flavor = api.create("flavor", name="edge", service_type="l3_router_nat")
    profiles, chosen = f"/v2.0/flavors/{flavor['id']}/service_profiles", {"flavor_id": flavor["id"]}

    with refused("404 .*no service profile with a driver"):
        api.create("router", **chosen)
    api.call("POST", profiles, {"service_profile": {"id": profile["id"]}})
    with refused("409 FlavorServiceProfileBindingExists"):
        api.call("POST", profiles, {"service_profile": {"id": profile["id"]}})
    with refused("400 .*one is distributed"):
        api.call("POST", profiles, {"service_profile": api.list("service_profile", "driver=distributed")[0]})
    with refused("503 ServiceProfileDisabled"):
        api.create("router", **chosen)
    api.update("service_profile", profile, enabled=True)
    with refused("400 .*is centralised"):
        api.create("router", **chosen, distributed=True)
    with refused("400 InvalidFlavorServiceType"):
        api.create("router", flavor_id=api.create("flavor", service_type="FLAVORS")["id"])

    router = api.create("router", **chosen, admin_state_up=False)
    assert api.create("router")["flavor_id"] is None
    assert api.list("router", f"flavor_id={flavor['id']}")[0]["id"] == router["id"]
    for change in ({"distributed": True}, {"flavor_id": stock(api, "distributed")}):
        with refused("400"):
            api.update("router", router, **change)
    with refused("409 ServiceProfileInUse"):
        api.update("service_profile", profile, driver="distributed")
    with refused("409 FlavorInUse"):
        api.remove("flavor", flavor)
    api.update("flavor", flavor, enabled=False)
    with refused("503 FlavorDisabled"):
        api.create("router", **chosen)

    api.remove("router", router)
    api.call("DELETE", f"{profiles}/{profile['id']}")
    api.remove("service_profile", profile)
    api.remove("flavor", {"id": stock(api, "centralised")})
    assert "centralised" not in api.names("flavor")
