"""What the tests of every resource and app need to know of flavors."""

POLICIES = {"flavor": ("stranger reader member service", ""), "service_profile": ("", "")}


def stock(api, name):
    return next(each for each in api.list("flavor") if each["name"] == name)["id"]


def hints(samples, kind):
    return {"driver": "centralised"} if kind == "service_profile" else None


def furnish(rig):
    rig.api.create("router", flavor_id=stock(rig.api, "centralised"))


def populate(api):
    profile = api.create("service_profile", driver="centralised", metainfo="{}")
    own = api.create("flavor", name="own", service_type="L3_ROUTER_NAT", service_profiles=[profile["id"]])
    for flavor_id in (own["id"], stock(api, "distributed")):
        api.create("router", flavor_id=flavor_id)
