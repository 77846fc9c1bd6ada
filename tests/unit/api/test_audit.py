"""The audit trail over REST, with no engine."""

import json
import time
from contextlib import closing

import sqlalchemy as sa

from controller.api.audit_trail import BURST
from controller.api.tokens import issue
from controller.model.declaration import ADMIN, KINDS
from controller.services.audit import Origin
from controller.store.store import Store
from controller.store.tables import audit
from controller.store.transfer import back_up, restore
from tests.support.client import Client, path, refused
from tests.support.databases import on_both_databases, on_postgresql

AUDIT = "/baryon/v1/audit"


def trail(client, **filters):
    return client.call("GET", AUDIT, params={"limit": 1000} | filters)["records"]


def deeds(client, **filters):
    return [(each["action"], each["resource_type"]) for each in trail(client, **filters)]


@on_both_databases
def test_a_record_says_who_changed_what_and_what_went_with_it(login, store):
    red = login("red")
    token, red.headers["X-Auth-Token"] = issue(store, "red", "member", "deploys", None)
    group = red.create("security_group", name="Web")
    rule = {"security_group_id": group["id"], "direction": "ingress", "protocol": "tcp"}
    opened = red.post(path("security_group_rule"), json={"security_group_rule": rule})
    red.update("security_group", group, name="www")
    red.remove("security_group", group)

    [made] = trail(red, request=opened.headers["x-openstack-request-id"], resource="security-group-rule")
    who = made["user_id"], made["user_name"], made["caller_project_id"], made["roles"], made["address"]
    assert who == (token.id, "deploys", "red", ["member"], "127.0.0.1")
    assert (made["before"], made["after"]["protocol"]) == (None, "tcp")
    assert made["operation"] == "POST /v2.0/security-group-rules"
    records = trail(red, resource=" web ")
    [renamed] = [each for each in records if each["action"] == "update" and each["changed"]]
    assert (renamed["changed"], renamed["before"]["name"], renamed["after"]["name"]) == (
        ["name"],
        "Web",
        "www",
    )
    gone = [each for each in records if each["action"] == "delete"]
    assert sorted(each["resource_type"] for each in gone) == ["security_group", *["security_group_rule"] * 3]
    assert {each["request_id"] for each in gone} == {records[0]["request_id"]}
    assert made["after"] in [each["before"] for each in gone]
    assert not trail(red, since="2999-01-01") and not trail(red, until="1h")
    assert trail(red, since="5 min", user="DEPLOYS") == trail(red)
    first = red.call("GET", AUDIT, params={"limit": 2})
    assert first["records"] + trail(red, marker=first["next"]) == trail(red)
    for bad in ({"since": "noon"}, {"sinse": "1h"}, {"resource": "\0"}):
        with refused("^400"):
            trail(red, **bad)


@on_both_databases
def test_a_write_and_its_record_commit_together(api, store, monkeypatch):
    api.create_all("network", [{"name": "a"}, {"name": "b"}])
    with refused("^400"):
        api.create_all("network", [{"name": "c"}, {"name": "d", "mtu": 99999}])
    networks = trail(api, resource="networks")
    assert [(each["resource_name"], each["refused"]) for each in networks] == [
        *[("", True), ("b", False), ("a", False)]
    ]
    assert networks[0]["sent"] == [{"name": "c"}, {"name": "d", "mtu": 99999}]

    rows_for = Origin.rows_for
    monkeypatch.setattr(Origin, "rows_for", lambda *given: [*rows_for(*given)] * 2)  # their ids clash
    with refused("^409"):
        api.create("network", name="e")
    assert api.names("network") == ["a", "b"] and not trail(api, resource="e")


def test_a_member_sees_no_admins_field_and_nothing_of_another_project(login):
    admin, red, blue, own_admin = login("ops", "admin"), login("red"), login("blue"), login("red", "admin")
    network, group = red.create("network", name="front"), red.create("security_group")
    port = red.create("port", network_id=network["id"])
    policy = admin.call("POST", "/v2.0/qos/policies", {"policy": {"shared": True}})["policy"]
    admin.update("port", port, qos_policy_id=policy["id"], **{"binding:host_id": "hv9"})
    admin.create("security_group_rule", security_group_id=group["id"], direction="ingress")
    admin.call("PUT", "/v2.0/quotas/red", {"quota": {"port": 7}})
    own_admin.node("hv9")
    with refused("^409"):
        own_admin.node("hv9")
    with refused("^404"):
        blue.update("network", network, name="theirs")

    seen = trail(red)
    assert not [word for word in ("hv9", "ops", "blue", "theirs") if word in json.dumps(seen)]
    for record in seen:
        [kind] = [each for each in KINDS.values() if each.singular == record["resource_type"]]
        assert not [name for name in record["after"] if kind.by_api_name[name].read is ADMIN]
    by_admin = {each["resource_type"]: each for each in seen if each["roles"] == ["admin"]}
    assert by_admin["port"]["changed"] == ["qos_policy_id"] and "security_group_rule" in by_admin
    assert by_admin["quota"]["after"]["limits"] == {"port": 7}
    assert not trail(red, user=trail(admin, project="ops")[0]["user_id"])
    assert trail(admin, resource=port["id"])[0]["changed"] == ["binding:host_id", "bound_at", "qos_policy_id"]
    assert deeds(blue) == [("update", "network")] and trail(blue)[0]["error"]["status"] == 404
    assert not trail(blue, resource="front")
    with refused("^403"):
        trail(blue, project="red")


def test_no_secret_is_kept_or_logged(login, configure, store, caplog):
    admin, secret = login("ops", "admin"), "s3cr3t\\word"
    configure(auth="token", audit_to_log=True)
    peer = {"peer_ip": "192.0.2.1", "remote_as": 65001, "auth_type": "md5"}
    made = admin.create("bgp_peer", password=secret, **peer)
    admin.update("bgp_peer", made, password=f"{secret}2")
    key = f"-----BEGIN PRIVATE KEY-----\n{secret}"
    for body in (
        {"password": secret * 20},
        {"pasword": secret},
        {"password": secret, "peer_ip": secret},
        {"name": {"password": secret}},
        {"peer_ip": key},
        {"peer_ip": admin.headers["X-Auth-Token"]},
    ):
        with refused("^400"):
            admin.create("bgp_peer", **peer | body)
    admin.post(path("bgp_peer"), content=f'{{"bgp_peer": {{"password": "{secret}"')

    records = trail(admin)
    assert [each["refused"] for each in records] == [True] * 7 + [False] * 2
    assert (records[-2]["changed"], records[-2]["after"]["password"]) == (["password"], "***")
    logged = [json.loads(each.getMessage()) for each in caplog.records if each.name == "controller.audit"]
    assert {each["id"] for each in logged} == {each["id"] for each in records}
    with store.reading() as tx:
        kept = repr(tx.execute(sa.select(audit)).all()) + repr(logged)
    assert "s3cr3t" not in kept and admin.headers["X-Auth-Token"] not in kept


@on_both_databases
def test_floods_are_counted_and_push_out_only_their_own(login, configure, listener, store, monkeypatch):
    admin, red, blue = login("ops", "admin"), login("red"), login("blue")
    configure(auth="token", audit_megabytes=0.05)
    network, _ = red.create("network", name="first"), blue.create("network", name="blue's")
    admin.update("network", network, description="by the admin")
    for client in (red, blue):
        assert client.delete(path("port", network)).status_code == 404
    with Client(base_url=listener.url, trust_env=False) as nobody:
        assert nobody.delete(path("network", network)).status_code == 401
    [unknown] = [each for each in trail(admin, refused=True) if not each["caller_project_id"]]
    assert (unknown["address"], unknown["error"]["status"]) == ("127.0.0.1", 401)

    audit_trail, flood = listener.app.state.audit_trail, 4 * BURST
    for number in range(flood):
        with audit_trail.request(f"req-{number}", "POST /flood", "192.0.2.66", {}, True) as origin:
            origin.error = 401, "HTTPUnauthorized", ""
    records = [each for each in trail(admin, refused=True) if each["operation"] == "POST /flood"]
    assert len(records) < flood / 2 and sum(1 + each["left_out"] for each in records) == flood

    red.create_all("network", [{"description": "x" * 200}] * 60)
    audit_trail.trim(everything=False)
    assert [each["action"] for each in trail(red, resource=network["id"], refused=False)] == ["update"]
    assert 20 < len(trail(red, refused=False)) < 60 and len(trail(red, refused=True)) == 1
    assert trail(blue, resource="blue's") and len(trail(blue, refused=True)) == 1
    assert unknown in (kept := trail(admin, refused=True)) and len(kept) < 10

    later = time.time() + 91 * 86400
    monkeypatch.setattr("controller.api.audit_trail.time.time", lambda: later)
    assert not trail(admin)
    audit_trail.trim(everything=True)
    with store.reading() as tx:
        assert not tx.scalars(sa.select(audit.c.id))


@on_both_databases
def test_a_write_costs_at_most_one_statement_more(api, store, statements, monkeypatch):
    network = api.subnet("10.0.0.0/24")["network_id"]

    def cost():
        statements.clear()
        api.create("port", network_id=network)
        return len(statements)

    def least_cost():
        """The trail's own flushes and trims come now and then."""
        return min(cost() for _ in range(5))

    audited = least_cost()
    monkeypatch.setattr(Origin, "rows_for", lambda *_: ())
    assert audited - least_cost() == (0 if store.has_scopes else 1)


def test_an_update_of_a_long_list_keeps_only_what_differs(api):
    group = api.create("address_group", addresses=[f"10.0.{n}.0/24" for n in range(200)])
    api.call("PUT", f"{path('address_group', group)}/add_addresses", {"addresses": ["192.0.2.0/24"]})
    record = trail(api)[0]
    assert (record["before"]["addresses"], record["after"]["addresses"]) == ([], ["192.0.2.0/24"])
    assert record["abridged"] == ["addresses"] and record["operation"].endswith("/add_addresses")


@on_postgresql
def test_a_backup_carries_the_trail(api, store, database_url, tmp_path):
    api.create("network", name="kept")
    back_up(database_url, tmp_path / "backup.db")
    restore(tmp_path / "backup.db", url := f"sqlite:///{tmp_path}/restored.db", replace=False)
    with closing(Store(url)) as copy, copy.reading() as restored, store.reading() as original:
        rows = [tx.execute(sa.select(audit).order_by(audit.c.id)).all() for tx in (restored, original)]
    assert rows[0] == rows[1] and "kept" in [row.resource_name for row in rows[0]]
