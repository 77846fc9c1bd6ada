"""Neutron's QoS API."""

from tests.features.qos.support import POLICIES_PATH, add_rule, gateway_with, policy
from tests.support.client import refused
from tests.support.databases import on_both_databases
from tests.support.stock_client import openstack, without_auth

ABSENT = "00000000-0000-4000-8000-000000000404"


def show(api, policy_id):
    return api.call("GET", f"{POLICIES_PATH}/{policy_id}")["policy"]


def change(api, policy_id, **fields):
    return api.call("PUT", f"{POLICIES_PATH}/{policy_id}", {"policy": fields})["policy"]


def test_a_policy_has_one_rule_of_each_type_and_direction(api):
    gold = policy(api, {"dscp_mark": "26"}, {"max_kpps": 5, "direction": "Ingress"}, name="gold")
    out = add_rule(api, gold, max_kbps="1000")
    into = add_rule(api, gold, max_kbps=2000, max_burst_kbps=100, direction="ingress")

    shown = show(api, gold)
    assert shown["rules"][0] == {
        "id": out["id"],
        "qos_policy_id": gold,
        "type": "bandwidth_limit",
        "max_kbps": 1000,
        "max_burst_kbps": 0,
        "direction": "egress",
    }
    assert [rule["type"] for rule in shown["rules"][2:]] == ["dscp_marking", "packet_rate_limit"]
    assert shown["revision_number"] == 5
    rules = f"{POLICIES_PATH}/{gold}/bandwidth_limit_rules"
    assert api.call("GET", f"{rules}?direction=ingress") == {"bandwidth_limit_rules": [into]}
    for fields, error in [
        ({"max_kbps": 1}, f"409 QoSRulesConflict.*egress.*{out['id']}"),
        ({"dscp_mark": 8}, "409 QoSRulesConflict"),
        ({"max_kpps": 1, "direction": "ingress"}, "409 QoSRulesConflict"),
        ({"max_burst_kbps": 1}, "400 .*'max_kbps' not specified"),
        *(({"max_kbps": bad}, "400 .*max_kbps") for bad in (-1, 2**31, True, "fast", None, 1.5)),
        *(({"dscp_mark": bad}, "400 .*dscp_mark") for bad in (7, 64, False, "af31", [])),
        ({"max_kpps": 1, "direction": "any"}, "400 .*direction"),
    ]:
        with refused(error):
            add_rule(api, gold, **fields)
    with refused("409 QoSRulesConflict"):
        api.call("PUT", f"{rules}/{into['id']}", {"bandwidth_limit_rule": {"direction": "egress"}})
    with refused("404 QosRuleNotFound"):
        api.call("GET", f"{POLICIES_PATH}/{policy(api)}/bandwidth_limit_rules/{out['id']}")
    assert show(api, gold) == shown

    key = "alias_bandwidth_limit_rule"
    assert api.call("PUT", f"/v2.0/qos/{key}s/{out['id']}", {key: {"max_kbps": 9}}) == {
        key: out | {"max_kbps": 9}
    }
    api.call("DELETE", f"/v2.0/qos/alias-bandwidth-limit-rules/{into['id']}")
    assert [rule["max_kbps"] for rule in api.call("GET", rules)["bandwidth_limit_rules"]] == [9]
    api.call("DELETE", f"{POLICIES_PATH}/{gold}")
    with refused("404 QosRuleNotFound"):
        api.call("GET", f"/v2.0/qos/{key}s/{out['id']}")


@on_both_databases
def test_only_what_is_enforced_is_listed_or_taken(api):
    for query in ("", "?all_rules=True", "?all_supported=true"):
        listed = api.call("GET", f"/v2.0/qos/rule-types{query}")["rule_types"]
        assert listed == [{"type": each} for each in ("bandwidth_limit", "dscp_marking", "packet_rate_limit")]
    [driver] = api.call("GET", "/v2.0/qos/rule-types/bandwidth_limit")["rule_type"]["drivers"]
    assert {each["parameter_name"]: each["parameter_values"] for each in driver["supported_parameters"]} == {
        "max_kbps": {"start": 0, "end": 2**31 - 1},
        "max_burst_kbps": {"start": 0, "end": 2**31 - 1},
        "direction": ["egress", "ingress"],
    }
    for kind in ("minimum_bandwidth", "minimum_packet_rate"):
        with refused("404 QosRuleTypeNotFound"):
            api.call("GET", f"/v2.0/qos/rule-types/{kind}")
        with refused(f"400 QosRuleNotSupported: Rule {kind} is not supported"):
            api.call("POST", f"{POLICIES_PATH}/{policy(api)}/{kind}_rules", {f"{kind}_rule": {}})


def test_a_policy_is_attached_inherited_and_held_while_in_use(api):
    gold, slow = policy(api), policy(api)
    public, subnet = api.public(), api.subnet("10.0.0.0/24")
    outside = api.update("network", {"id": public["network_id"]}, qos_policy_id=slow)
    network = api.update("network", {"id": subnet["network_id"]}, qos_policy_id=slow)
    port = api.port(subnet, qos_policy_id=gold)
    floating = api.create("floatingip", floating_network_id=outside["id"], qos_policy_id=gold)
    router = api.create("router", **gateway_with(outside["id"], gold))

    for each in (port, floating):
        assert (each["qos_policy_id"], each["qos_network_policy_id"]) == (gold, slow)
    assert api.list("port", f"qos_policy_id={gold}") == [port]
    same = api.update("router", router, external_gateway_info={"network_id": outside["id"]})
    assert same["external_gateway_info"]["qos_policy_id"] == gold
    with refused("400 .*external_gateway_info.*needs more than qos_policy_id"):
        api.update("router", router, external_gateway_info={"qos_policy_id": None})
    with refused("404 QosPolicyNotFound"):
        api.port(subnet, qos_policy_id=ABSENT)
    with refused("409 QosRuleNotSupported.*interface"):
        api.attach(router, port_id=port["id"])
    interface = {"id": api.attach(router, subnet_id=subnet["id"])["port_id"]}
    with refused("409 QosRuleNotSupported.*interface"):
        api.update("port", interface, qos_policy_id=gold)

    for user, release in [
        (port, lambda: api.update("port", port, qos_policy_id=None)),
        (floating, lambda: api.remove("floatingip", floating)),
        (router, lambda: api.update("router", router, external_gateway_info=None)),
    ]:
        with refused(f"409 QosPolicyInUse.*{user['id']}"):
            api.call("DELETE", f"{POLICIES_PATH}/{gold}")
        release()
    api.call("DELETE", f"{POLICIES_PATH}/{gold}")
    assert api.show("network", network)["qos_policy_id"] == slow


def test_a_projects_default_goes_to_its_new_networks(api):
    before = api.create("network", project_id="red")
    default, other = policy(api, project_id="red", is_default=True), policy(api, project_id="red")
    policy(api, project_id="green", is_default=True)

    network = api.create("network", project_id="red")
    assert network["qos_policy_id"] == default
    assert api.create("port", network_id=network["id"], project_id="red")["qos_policy_id"] is None
    assert api.create("network", project_id="red", qos_policy_id=other)["qos_policy_id"] == other
    assert api.create("network", project_id="blue")["qos_policy_id"] is None
    assert api.show("network", before)["qos_policy_id"] is None
    assert api.update("network", network, qos_policy_id=None)["qos_policy_id"] is None
    with refused(f"409 QoSPolicyDefaultAlreadyExists.*{default}"):
        change(api, other, is_default=True)
    change(api, default, is_default=False)
    assert change(api, other, is_default=True)["is_default"]


@on_both_databases
def test_a_project_uses_what_is_shared_with_it_and_cannot_shed_the_rest(login):
    admin, red, blue = login("ops", "admin"), login("red"), login("blue")
    gold, imposed = policy(admin, {"max_kbps": 1000}), policy(admin)
    network = red.create("network")
    with refused("404 QosPolicyNotFound"):
        red.update("network", network, qos_policy_id=gold)

    grant = {"object_type": "qos_policy", "object_id": gold, "action": "access_as_shared"}
    rbac = admin.create("rbac_policy", target_tenant="red", **grant)
    red.update("network", network, qos_policy_id=gold)
    assert show(red, gold)["shared"] and not show(admin, gold)["shared"]
    assert len(red.call("GET", f"{POLICIES_PATH}/{gold}/bandwidth_limit_rules")["bandwidth_limit_rules"]) == 1
    assert blue.call("GET", POLICIES_PATH) == {"policies": []}
    with refused("403 .*Only an admin"):
        add_rule(red, gold, dscp_mark=8)
    with refused("409 RbacPolicyInUse.*project red"):
        admin.remove("rbac_policy", rbac)
    with refused("400 .*object_type.*qos_policy"):
        admin.create("rbac_policy", target_tenant="red", **grant | {"object_type": "router"})

    admin.update("network", network, qos_policy_id=imposed)
    admin.remove("rbac_policy", rbac)
    red.update("network", network, name="mine", qos_policy_id=imposed)
    with refused("403 .*Only an admin may remove"):
        red.update("network", network, qos_policy_id=None)

    change(admin, gold, shared=True)
    blue.create("port", network_id=blue.create("network")["id"], qos_policy_id=gold)
    with refused("409 RbacPolicyInUse.*project blue"):
        change(admin, gold, shared=False)


COMMANDS = """
network qos policy create --share --description "the best" gold
network qos policy create --default slow
network qos policy set --no-default --name bronze slow
network qos rule create --type bandwidth-limit --max-kbps 3000 --max-burst-kbits 2400 --ingress gold
network qos rule create --type dscp-marking --dscp-mark 26 gold
network qos rule set --max-kbps 5000 old {limit}
network qos rule delete old {mark}
network rbac create --type qos_policy --action access_as_shared --target-all-projects bronze
network create --qos-policy bronze red
port create --network red --qos-policy gold web
port create --network red --qos-policy gold db
port unset --qos-policy db
network set --qos-policy gold public
network set --no-qos-policy public
floating ip create --qos-policy bronze --floating-ip-address 203.0.113.20 public
floating ip set --qos-policy gold 203.0.113.20
router create --external-gateway public --qos-policy bronze edge
router unset --qos-policy edge
router set --qos-policy gold edge
network qos rule type show dscp_marking -f value -c rule_type_name
network qos rule show old {limit} -f value -c max_kbps
network qos rule list gold -f value -c Type
network qos rule type list --all-supported -f value
network qos policy delete old
network qos policy list --share -f value -c Name --sort-column Name
"""


def test_the_stock_client_manages_policies(api, listener, tmp_path):
    api.update("network", {"id": api.public()["network_id"]}, name="public")
    old = policy(api, name="old")
    rules = {"limit": add_rule(api, old, max_kbps=1)["id"], "mark": add_rule(api, old, dscp_mark=8)["id"]}
    lines = openstack(COMMANDS.format(**rules), without_auth(listener.url, tmp_path))

    assert lines[-9:] == [
        *("dscp_marking", "5000"),
        *("bandwidth_limit", "dscp_marking"),
        *("bandwidth_limit", "dscp_marking", "packet_rate_limit"),
        *("bronze", "gold"),
    ]
    ids = {each["name"]: each["id"] for each in api.call("GET", POLICIES_PATH)["policies"]}
    assert api.names("port", f"qos_policy_id={ids['gold']}") == ["web"]
    assert api.names("network", f"qos_policy_id={ids['bronze']}") == ["red"]
    [floating], [router] = api.list("floatingip"), api.list("router")
    assert floating["qos_policy_id"] == router["external_gateway_info"]["qos_policy_id"] == ids["gold"]


def test_a_policy_stays_shared_with_all_until_each_user_is_named(api):
    assert not change(api, policy(api, shared=True), shared=False)["shared"]
    gold = policy(api, shared=True)
    api.create("network", qos_policy_id=gold)
    [everyone] = api.list("rbac_policy")
    for attempt in (
        lambda: change(api, gold, shared=False),
        lambda: api.remove("rbac_policy", everyone),
        lambda: api.update("rbac_policy", everyone, target_tenant="default"),
    ):
        with refused("409 RbacPolicyInUse"):
            attempt()
    grant = {"object_type": "qos_policy", "object_id": gold, "action": "access_as_shared"}
    api.create("rbac_policy", target_tenant="default", **grant)
    change(api, gold, shared=False)
    assert [each["target_tenant"] for each in api.list("rbac_policy")] == ["default"]


def test_a_member_gets_neutrons_answers_about_rules_and_tags(login):
    admin, red = login("ops", "admin"), login("red")
    gold = policy(admin)
    with refused("403"):
        add_rule(red, gold, max_kbps=1)
    for name, status in (("x", "403"), ("x" * 256, "400")):
        with refused(status):
            red.call("POST", POLICIES_PATH, {"policy": {"name": name}})
    with refused("403"):
        red.call("GET", "/v2.0/qos/rule-types/dscp_marking")
    admin.call("PUT", f"/v2.0/policies/{gold}/tags/fast")
    assert show(admin, gold)["tags"] == ["fast"]
