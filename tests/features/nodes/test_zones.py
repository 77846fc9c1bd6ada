from tests.support.client import refused
from tests.support.databases import on_both_databases


@on_both_databases
def test_zones_are_those_of_the_gateways_and_hints_must_name_one(api):
    api.node("hv1", 1, gateway=True, availability_zone="East")
    api.node("hv2", 2, gateway=True)
    api.node("hv3", 3, availability_zone="west")
    zones = api.call("GET", "/v2.0/availability_zones?resource=router&state=unavailable")[
        "availability_zones"
    ]
    assert [zone["name"] for zone in zones] == ["East", "nova"]

    assert api.create("router", availability_zone_hints=["East"])["availability_zones"] == []
    with refused("404 AvailabilityZoneNotFound.*west.*East, nova"):
        api.create("router", availability_zone_hints=["west"])
    with refused("404 AvailabilityZoneNotFound"):
        api.create("network", availability_zone_hints=["East"])

    [agent] = api.list("agent", "agent_type=L3 agent&availability_zone=East")
    api.remove("agent", agent)
    assert not api.show("node", {"id": "hv1"})["gateway"]
