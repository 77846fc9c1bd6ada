"""What-if's answers, in words and from the command line."""

import json
from uuid import uuid4

from tests.support.what_if import Change, what_if


def told(cloud, *changes):
    answer = what_if(cloud.api.http, *changes).raise_for_status().json()
    return [each["text"] for each in answer["lost"] + answer["gained"]] + answer["unjudged"]


def test_an_answer_names_ends_traffic_and_cause_and_nothing_changes(sandbox, shop):
    own, api = {"project_id": "shop"}, sandbox.api
    [rule] = api.list("security_group_rule", security_group_id=shop.dbs.id, direction="ingress")
    sandbox.guest(shop.front, on="hv1", name="web2", security_groups=[shop.webs.id])
    floating = sandbox.floating_ip(shop.public, shop.web)
    deletion, stored = Change.delete("security_group_rule", rule["id"]), api.list("security_group")
    deleted = f"because security group rule {rule['id'][:8]} is deleted."

    [lost] = what_if(api.http, deletion).json()["lost"]
    assert lost["text"] == f"web and web2 to db, tcp/5432: lost, {deleted}"
    assert lost["targets"] == [{"port_id": shop.db.port.id, "name": "db", "addresses": ["10.0.1.6"]}]

    def permit(group_id, protocol, low, high=None, **fields):
        fields |= {
            "direction": "ingress",
            "protocol": protocol,
            "port_range_min": low,
            "port_range_max": high,
        }
        return Change.create("security_group_rule", security_group_id=group_id, **fields, **own)

    [gained] = told(sandbox, deletion, permit(shop.dbs.id, "tcp", 5000, 6000))
    assert gained.startswith("web and web2 to db, tcp/5000-5431 and tcp/5433-6000: gained, because")

    new = str(uuid4())
    [exposed] = told(
        sandbox,
        Change.create("security_group", makes=new, name="ssh", **own),
        permit(new, "tcp", 22, 22, remote_ip_prefix="198.51.100.0/24"),
        Change.update("port", shop.web.port.id, security_groups=[shop.webs.id, new]),
    )
    assert exposed.startswith(f"198.51.100.0/24 to web at {floating.ip}, tcp/22: gained, because")

    cut = told(sandbox, Change.update("router", shop.router.id, admin_state_up=False))
    assert any(
        each.startswith("the outside") and f"to web at {floating.ip}, tcp/443: lost" in each for each in cut
    ), cut
    assert told(sandbox, Change.update("port", shop.db.port.id, name="database")) == []

    for change, words in (
        (Change("POST", "/v2.0/qos/policies", {"policy": own}), "does to traffic is not judged"),
        (Change.update("network", shop.front.id, mtu=1300), "the mtu of network front is not judged"),
        (Change.create("port", network_id=shop.front.id, name="new", **own), "Port new would run on no node"),
        (permit(shop.dbs.id, "icmp", 13), "other ICMP than a ping"),
    ):
        assert words in told(sandbox, change)[-1]

    for change in (
        Change.delete("security_group", shop.dbs.id),
        Change.update("port", shop.db.port.id, mtu=9),
    ):
        asked, sent = what_if(api.http, change), change.send(api.http)
        assert (asked.status_code, asked.json()) == (sent.status_code, sent.json())
        assert sent.is_client_error
    assert what_if(api.http, Change("POST", "/baryon/v1/handover")).status_code == 404
    assert api.list("security_group") == stored
    assert "what-if" not in json.dumps(api.call("GET", "/baryon/v1/audit"))


def test_the_command_tries_what_the_stock_client_would_send(sandbox, shop):
    def run(line):
        outcome = sandbox.baryon("what-if", "--listen=0", "--", "openstack", *line.split(), check=False)
        return outcome.returncode, outcome.stdout + outcome.stderr

    ports = sandbox.api.list("port", device_id=shop.router.id, fields="id")
    code, said = run(f"router remove subnet edge {shop.db.port['fixed_ips'][0]['subnet_id']}")
    assert "web to db, tcp/5432: lost, because the interface of router edge is deleted" in said
    assert code == 1
    assert run("security group create --tag new spare") == (0, "No traffic would be lost or gained.\n")
    code, said = run("security group delete dbs")
    assert code == 2 and "in use" in said
    assert sandbox.api.list("port", device_id=shop.router.id, fields="id") == ports
    assert not sandbox.api.list("security_group", name="spare")
