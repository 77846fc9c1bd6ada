"""L7 policies, flavors, zones and quotas in the API."""

import json
import uuid

import pytest

from controller.model.shim import Shim
from tests.support.client import refused

ROOT = "/load-balancer/v2/lbaas"


@pytest.fixture
def subnet(api):
    return api.subnet("10.0.0.0/24")


@pytest.fixture
def front(api, subnet):
    listeners = [{"protocol": "HTTP", "protocol_port": 80}]
    return api.create("loadbalancer", vip_subnet_id=subnet["id"], listeners=listeners)["listeners"][0]["id"]


def post(api, collection, key, /, **fields):
    return api.call("POST", f"{ROOT}/{collection}", {key: fields})[key]


def test_policies_keep_unbroken_positions_and_one_target(api, front):
    def order():
        found = api.call("GET", f"{ROOT}/l7policies?sort=position")["l7policies"]
        assert [each["position"] for each in found] == list(range(1, len(found) + 1))
        return "".join(each["name"] for each in found)

    def change(name, **fields):
        return api.call("PUT", f"{ROOT}/l7policies/{ids[name]}", {"l7policy": fields})["l7policy"]

    ids = {
        name: post(api, "l7policies", "l7policy", listener_id=front, action="reject", name=name, **more)["id"]
        for name, more in {"a": {}, "b": {"position": 1}, "c": {"position": 99}, "d": {"position": 2}}.items()
    }
    assert order() == "bdac"
    change("b", position=3)
    assert order() == "dabc"
    api.call("DELETE", f"{ROOT}/l7policies/{ids['a']}")
    assert order() == "dbc"

    moved = change("b", redirect_url="https://example.org/a%20b")
    assert (moved["action"], moved["redirect_http_code"]) == ("REDIRECT_TO_URL", 302)
    rejecting = change("b", action="REJECT")
    assert (rejecting["redirect_url"], rejecting["redirect_http_code"]) == (None, None)
    for fields in ({"action": "REDIRECT_PREFIX"}, {"redirect_prefix": "https://a.test/ if TRUE"}):
        with refused("400 .*redirect_prefix"):
            change("b", **fields)


def test_a_rule_that_cannot_work_is_refused(api, front):
    policy = post(api, "l7policies", "l7policy", listener_id=front, action="REJECT")
    rule = {"type": "PATH", "compare_type": "REGEX", "value": r"[\]\1(?x)]\\1"}
    assert post(api, f"l7policies/{policy['id']}/rules", "rule", **rule)["key"] is None
    for fields, error in [
        ({"value": "(a"}, "no regular expression"),
        ({"value": "(*LIMIT_MATCH=9999999)a"}, "no regular expression"),
        ({"value": r"(a)\1"}, "back-reference"),
        ({"value": "a*+b"}, "possessive"),
        ({"value": "a{256}"}, "255 repeats"),
        ({"value": "(?ix)a"}, "flag"),
        ({"value": "a\nb"}, "control character"),
        ({"type": "HEADER"}, "key"),
        ({"type": "COOKIE", "key": "a),b("}, "key"),
        ({"type": "FILE_TYPE", "compare_type": "CONTAINS"}, "EQUAL_TO or REGEX"),
        ({"type": "SSL_CONN_HAS_CERT", "compare_type": "EQUAL_TO", "value": "False"}, "True"),
    ]:
        with refused(f"400 .*{error}"):
            post(api, f"l7policies/{policy['id']}/rules", "rule", **rule | fields)


def test_a_flavor_and_a_zone_bind_a_load_balancer_and_stay_while_it_does(api, store, subnet):
    def create(**fields):
        return post(api, "loadbalancers", "loadbalancer", **{"vip_subnet_id": subnet["id"]} | fields)

    profile = {"name": "p", "provider_name": "ovn"}
    with refused("400 .*compute_flavor"):
        post(api, "flavorprofiles", "flavorprofile", flavor_data='{"compute_flavor": "1"}', **profile)
    of_flavor = post(api, "flavorprofiles", "flavorprofile", flavor_data="{}", **profile)["id"]
    flavor = post(api, "flavors", "flavor", name="small", flavor_profile_id=of_flavor)["id"]
    data = {
        "availability_zone_data": json.dumps(
            {"compute_zone": "east", "valid_vip_networks": [subnet["network_id"]]}
        )
    }
    of_zone = post(api, "availabilityzoneprofiles", "availability_zone_profile", **data, **profile)["id"]
    post(api, "availabilityzones", "availability_zone", name="East", availability_zone_profile_id=of_zone)

    nodes = [
        api.node(f"hv{number}", number, availability_zone=zone) for number, zone in ((1, "west"), (2, "east"))
    ]
    with store.writing() as tx:
        tx.insert([Shim(id=str(uuid.uuid4()), node_id=node["id"]) for node in nodes])

    made = [create(flavor_id=flavor, availability_zone="East") for _ in range(2)]
    hosts = [api.show("port", {"id": each["vip_port_id"]})["binding:host_id"] for each in (*made, create())]
    assert (made[0]["provider"], hosts) == ("ovn", ["hv2", "hv2", "hv1"])
    with refused("400 .*is for ovn"):
        create(flavor_id=flavor, provider="amphora")
    with refused("400 .*its VIPs are on"):
        create(availability_zone="East", vip_subnet_id=api.subnet("10.1.0.0/24")["id"])
    for used in (f"flavors/{flavor}", f"flavorprofiles/{of_flavor}", "availabilityzones/East"):
        with refused("409 ObjectInUse"):
            api.call("DELETE", f"{ROOT}/{used}")
    api.call("PUT", f"{ROOT}/availabilityzones/East", {"availability_zone": {"enabled": False}})
    with refused("400 .*no enabled zone"):
        create(availability_zone="East")


def test_octavias_quotas_are_set_by_admins_and_enforced(login):
    admin, red, quota = login("ops", "admin"), login("red"), f"{ROOT}/quotas/red"
    vip = {"vip_subnet_id": red.subnet("10.0.0.0/24")["id"]}
    usual = red.call("GET", f"{ROOT}/quotas/default")["quota"]
    admin.call("PUT", "/v2.0/quotas/red", {"quota": {"port": 77}})

    reply = admin.put(quota, json={"quota": {"load_balancer": 0, "l7rule": 3}})
    assert (reply.status_code, red.call("GET", quota)["quota"]["loadbalancer"]) == (202, 0)
    assert [each["project_id"] for each in admin.call("GET", f"{ROOT}/quotas")["quotas"]] == ["red"]
    with refused("409 OverQuota"):
        red.create("loadbalancer", **vip)
    assert red.put(quota, json={"quota": {"pool": 9}}).status_code == 403
    assert red.delete(quota).status_code == login("blue").get(quota).status_code == 403

    admin.call("PUT", quota, {"quota": {"loadbalancer": None}})
    assert red.create("loadbalancer", **vip)
    assert red.call("GET", quota)["quota"] == usual | {"l7rule": 3}
    assert admin.delete(quota).status_code == 202
    assert red.call("GET", quota)["quota"] == usual
    assert red.call("GET", "/v2.0/quotas/red")["quota"]["port"] == 77
    assert red.get(f"{ROOT}/loadbalancers?project_id=blue").status_code == 403


def test_without_keystone_a_member_cannot_name_a_certificate(login):
    red = login("red")
    vip = red.subnet("10.0.0.0/24")["id"]
    pool = {"protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN", "tls_container_ref": vip}
    with refused("403 .*only an admin may name a certificate"):
        red.create("loadbalancer", vip_subnet_id=vip, pools=[pool])
    assert red.list("loadbalancer") == []
