from contextlib import suppress

import pytest
from pydantic import TypeAdapter

from controller.model.declaration import KINDS, USER
from controller.model.errors import Malformed
from controller.model.quota import DEFAULT_LIMITS, LIST_QUOTAS
from controller.services.validation import parse
from controller.settings import SettingsError, load_settings
from tests.support.client import refused
from tests.support.databases import on_both_databases
from tests.support.features import REGISTRY
from tests.support.samples import Samples

RED = {"id": "Red"}


@on_both_databases
def test_a_project_is_held_to_its_quota_until_an_admin_changes_it(login, configure):
    configure(auth="token", default_quota=None, default_quotas={"network": 2})
    admin, red, blue = login("ops", "admin"), login("Red"), login("blue")
    defaults = red.show("quota", RED)
    assert defaults == DEFAULT_LIMITS | {"network": 2}

    with refused("409 OverQuota.*network.*Red may have 2"):
        red.create_all("network", [{}] * 3)
    red.create_all("network", [{}] * 2)
    with refused("409 OverQuota"):
        admin.create("network", project_id="Red")
    blue.create("network")

    assert admin.update("quota", RED, network=3) == defaults | {"network": 3}
    red.create("network")
    with refused("400 .*1 is less than the 3 in use"):
        admin.update("quota", RED, network=1, port=7)
    admin.update("quota", RED, network=1, force=True)
    details = red.call("GET", "/v2.0/quotas/Red/details.json")["quota"]
    assert details["network"] == {"limit": 1, "used": 3, "reserved": 0}
    assert details["port"]["limit"] == 500
    assert red.call("GET", "/v2.0/quotas/Red/default")["quota"] == defaults
    assert [(each["project_id"], each["network"]) for each in admin.list("quota")] == [("Red", 1)]

    for attempt in (lambda: red.update("quota", RED, network=9), lambda: blue.show("quota", RED)):
        with refused("403"):
            attempt()
    for bad in ({"network": -2}, {"network": 2**31}, {"network": True}, {"volumes": 1}):
        with refused("400"):
            admin.update("quota", RED, **bad)
    admin.remove("quota", RED)
    assert (admin.list("quota"), red.show("quota", RED)) == ([], defaults)


def test_a_load_balancers_port_counts_against_the_quota(api):
    vip = {"vip_subnet_id": api.subnet("10.0.0.0/24")["id"]}
    api.update("quota", {"id": "default"}, port=1)
    api.create("loadbalancer", **vip)
    with refused("409 OverQuota.*port"):
        api.create("loadbalancer", **vip)
    assert len(api.list("loadbalancer")) == len(api.list("port")) == 1


def test_whatever_a_member_can_create_has_a_quota_and_nothing_else_has():
    creatable = {
        KINDS[model].singular
        for model, each in REGISTRY.services.items()
        if "create" in each.operations and Samples("", "member", "admin").owner(model) == "member"
    }
    creatable.add("prefix_delegation")  # with its subnet
    assert DEFAULT_LIMITS.keys() - {"router_route", *LIST_QUOTAS} == creatable
    assert min(DEFAULT_LIMITS.values()) > 0


def test_whatever_a_member_can_make_longer_has_a_limit():
    def unbounded(schema):
        if isinstance(schema, list):
            return any(map(unbounded, schema))
        if not isinstance(schema, dict):
            return False
        is_open = schema.get("type") == "array" and "maxItems" not in schema
        return is_open or any(map(unbounded, schema.values()))

    def takes(field, value):
        with suppress(Malformed):
            return len(str(parse(field.accepts or field.annotation, value, field.name))) > 1024
        return False

    loose = {
        f"{KINDS[model].singular}.{field.name}"
        for model in REGISTRY.services
        for field in KINDS[model].attributes.values()
        if USER in (field.create, field.update) and Samples("", "member", "admin").owner(model) == "member"
        if takes(field, "a" * 1025)
        or (field.stored and unbounded(TypeAdapter(field.accepts or field.annotation).json_schema()))
    }
    assert not loose


def test_ports_are_counted_only_under_a_limit(api, statements):
    subnet = api.subnet("10.0.0.0/24")
    api.port(subnet)
    assert not any("count(" in each for each in statements)
    api.update("quota", {"id": "default"}, port=2, force=True)
    api.port(subnet)
    assert any("count(" in each for each in statements)


def test_a_bad_default_quota_is_named(monkeypatch):
    for text, error in {'{"ports": 1}': "'ports' has no quota", "port=1": "default_quotas.*JSON"}.items():
        monkeypatch.setenv("BARYON_DEFAULT_QUOTAS", text)
        with pytest.raises(SettingsError, match=error):
            load_settings(None)


def test_each_router_is_held_to_the_quota_of_routes(api):
    routes = [{"destination": f"10.{n}.0.0/16", "nexthop": "10.0.0.9"} for n in (1, 2, 3)]
    first, second = (api.router(api.subnet("10.0.0.0/24")) for _ in range(2))
    api.update("router", first, routes=routes)
    api.update("quota", {"id": "default"}, router_route=1)
    api.update("router", second, routes=routes[:1])
    with refused("409 OverQuota.*router_route"):
        api.call("PUT", f"/v2.0/routers/{second['id']}/add_extraroutes", {"router": {"routes": routes}})
    assert api.update("router", first, routes=routes[:2])["routes"] == routes[:2]


def test_a_new_groups_rules_count_against_the_quota(api):
    api.create("security_group")
    api.update("quota", {"id": "default"}, security_group_rule=len(api.list("security_group_rule")) + 3)
    api.create("security_group")
    with refused("409 OverQuota.*security_group_rule"):
        api.create("security_group")
