"""FWaaS v2's API: defaults, order, refusals, sharing, and the stock client."""

from tests.support.client import path, refused
from tests.support.stock_client import openstack, without_auth

RULE, POLICY, GROUP = "firewall_rule", "firewall_policy", "firewall_group"
ABSENT = "00000000-0000-4000-8000-000000000404"


def act(api, policy, action, rule, **body):
    return api.call("PUT", f"{path(POLICY, policy)}/{action}", {"firewall_rule_id": rule["id"], **body})


def test_a_rule_has_defaults_and_refuses_what_no_packet_could_match(api):
    rule = api.create(RULE)
    defaults = {"action": "deny", "enabled": True, "ip_version": 4, "protocol": None, "shared": False}
    assert rule.items() >= (defaults | {"source_port": None, "firewall_policy_id": None}).items()
    typed = api.create(RULE, action="Allow", protocol="TCP", source_port=80, destination_port="7:7")
    assert [typed[name] for name in ("action", "protocol", "source_port", "destination_port")] == [
        *("allow", "tcp", "80", "7")
    ]
    for cause, fields in (
        ("FirewallRuleWithPortWithoutProtocolInvalid", {"source_port": "80"}),
        ("FirewallRuleInvalidICMPParameter", {"protocol": "icmp", "destination_port": "8"}),
        ("FirewallIpAddressConflict", {"source_ip_address": "fd00::/64"}),
        ("FirewallIpAddressConflict", {"ip_version": 6, "destination_ip_address": "10.0.0.1"}),
        ("tcp and udp only", {"protocol": "sctp", "destination_port": "80"}),
        ("needs ip_version 6", {"protocol": "ipv6-icmp"}),
        ("'tpc' is not supported", {"protocol": "tpc"}),
        ("action", {"action": "log"}),
        ("not a valid", {"source_ip_address": "10.0.0.0/33"}),
        ("source_firewall_group_id", {"source_firewall_group_id": ABSENT}),
        *(
            ("port", {"protocol": "tcp", "source_port": each})
            for each in (0, "9:8", "65536", "1-2", "", True)
        ),
    ):
        with refused(f"400 .*{cause}"):
            api.create(RULE, **fields)
        with refused(f"400 .*{cause}"):
            api.update(RULE, rule, **fields)
    assert api.show(RULE, rule) == rule


def test_a_policy_keeps_its_rules_in_order_and_is_audited_until_it_changes(api):
    a, b, c, d, spare = (api.create(RULE, name=name) for name in "abcde")
    policy = api.create(POLICY, firewall_rules=[b["id"]], audited=True)
    assert act(api, policy, "insert_rule", a, insert_before="", insert_after="")["audited"] is False
    act(api, policy, "insert_rule", d, insert_after=b["id"].upper())
    reply = act(api, policy, "insert_rule", c, insert_before=d["id"], insert_after=a["id"])
    assert reply["firewall_rules"] == [each["id"] for each in (a, b, c, d)]
    assert api.show(RULE, c).items() >= {"position": 3, "firewall_policy_id": [policy["id"]]}.items()
    assert api.names(RULE, f"firewall_policy_id={policy['id']}") == list("abcd")

    for refusal, action, rule, body in (
        ("409 FirewallRuleAlreadyAssociated", "insert_rule", a, {}),
        ("400 FirewallRuleNotAssociatedWithPolicy", "insert_rule", spare, {"insert_after": spare["id"]}),
        ("400 FirewallRuleNotAssociatedWithPolicy", "remove_rule", spare, {}),
        ("404 FirewallRuleNotFound", "insert_rule", {"id": "nonsense"}, {}),
        ("400 FirewallRuleInfoMissing", "remove_rule", {"id": None}, {}),
    ):
        with refused(refusal):
            act(api, policy, action, rule, **body)
    with refused("404 FirewallRuleNotFound"):
        api.update(POLICY, policy, firewall_rules=[ABSENT])
    with refused("400 .*duplicate"):
        api.update(POLICY, policy, firewall_rules=[a["id"], a["id"]])
    with refused("409 FirewallRuleInUse"):
        api.remove(RULE, b)
    assert act(api, policy, "remove_rule", b)["firewall_rules"] == [each["id"] for each in (a, c, d)]
    api.remove(RULE, b)

    assert api.update(POLICY, policy, audited=True)["audited"]
    api.update(RULE, a, action="allow")
    assert not api.show(POLICY, policy)["audited"]


def test_a_group_takes_each_port_that_it_can_filter_once(api):
    subnet = api.subnet("10.0.0.0/24")
    router = api.router(subnet, gateway=api.public())
    [interface], [gateway] = (
        api.list("port", f"device_owner=network:router_{each}") for each in ("interface", "gateway")
    )
    web, bare = api.port(subnet), api.port(subnet, port_security_enabled=False)
    policy, idle = api.create(POLICY), api.create(GROUP, ports=None)
    assert (idle["status"], idle["ports"], idle["admin_state_up"]) == ("INACTIVE", [], True)
    group = api.create(GROUP, ports=[web["id"], interface["id"]], egress_firewall_policy_id=policy["id"])
    assert group["status"] == "PENDING_CREATE"

    for refusal, port in (
        ("409 FirewallGroupPortInUse", web),
        ("409 FirewallGroupPortInvalid", gateway),
        ("409 FirewallGroupPortNotSupported", bare),
        ("404 PortNotFound", {"id": ABSENT}),
    ):
        with refused(refusal):
            api.update(GROUP, idle, ports=[port["id"]])
    with refused("404 FirewallPolicyNotFound"):
        api.update(GROUP, idle, ingress_firewall_policy_id=ABSENT)
    with refused("409 FirewallGroupPortInUse"):
        api.update("port", web, port_security_enabled=False, security_groups=[])
    with refused("409 FirewallPolicyInUse"):
        api.remove(POLICY, policy)
    with refused("409 FirewallGroupInUse"):
        api.remove(GROUP, group)

    api.remove("port", web)
    api.detach(router, subnet_id=subnet["id"])
    assert api.show(GROUP, group)["ports"] == []
    api.remove(GROUP, group)
    api.remove(POLICY, policy)


def test_what_is_shared_can_be_used_and_stays_shared_meanwhile(login):
    admin, red = login("ops", "admin"), login("red")
    rule, private = admin.create(RULE, shared=True), admin.create(RULE)
    with refused("404 FirewallRuleSharingConflict"):
        admin.create(POLICY, shared=True, firewall_rules=[private["id"]])
    with refused("409 FirewallRuleConflict"):
        admin.create(POLICY, project_id="red", firewall_rules=[private["id"]])
    hidden = admin.create(POLICY, firewall_rules=[rule["id"], private["id"]])
    with refused("409 FirewallPolicySharingConflict"):
        admin.update(POLICY, hidden, shared=True)
    with refused("404 FirewallPolicyConflict"):
        admin.create(GROUP, project_id="red", ingress_firewall_policy_id=hidden["id"])

    policy = admin.create(POLICY, shared=True, firewall_rules=[rule["id"]])
    red.create(GROUP, ingress_firewall_policy_id=policy["id"])
    assert red.show(RULE, rule)["firewall_policy_id"] == [policy["id"]]
    with refused("403"):
        act(red, policy, "remove_rule", rule)
    with refused("409 FirewallPolicyInUse"):
        admin.update(POLICY, policy, shared=False)
    with refused("409 FirewallRuleInUse"):
        admin.update(RULE, rule, shared=False)

    network = red.create("network")
    theirs = admin.create("port", network_id=network["id"], project_id="blue")
    with refused("409 FirewallGroupPortInvalidProject"):
        red.create(GROUP, ports=[theirs["id"]])


COMMANDS = """
rule create web --protocol tcp --destination-port 80:90 --action allow --source-ip-address 10.0.0.0/8
rule create ssh --protocol tcp --destination-port 22 --action reject --ip-version 6
rule create rest --protocol any -f value -c ID
rule set --disable-rule --no-source-ip-address web
rule unset --destination-port ssh
policy create --firewall-rule rest --audited in
policy add rule in web
policy add rule --insert-after web in ssh
policy remove rule in rest
policy set --firewall-rule rest in
policy unset --firewall-rule rest in
rule delete rest
policy create doomed
policy delete doomed
create edge --ingress-firewall-policy in --port guest
create doomed
delete doomed
set --egress-firewall-policy in --disable edge
unset --ingress-firewall-policy edge
show edge
policy show in
rule show web
rule list --long
policy list --long
list --long
rule list -f value -c Name --sort-column Name
"""


def test_the_stock_client_manages_firewalls(api, listener, tmp_path):
    guest = api.port(api.subnet("10.0.0.0/24"), name="guest")
    commands = "".join(f"firewall group {line}\n" for line in COMMANDS.strip().splitlines())
    lines = openstack(commands, without_auth(listener.url, tmp_path))

    assert lines[-2:] == ["ssh", "web"]
    [group], [policy] = api.list(GROUP), api.list(POLICY)
    web, ssh = (api.show(RULE, {"id": each}) for each in policy["firewall_rules"])
    assert (web["name"], web["enabled"], web["source_ip_address"]) == ("web", False, None)
    assert (ssh["action"], ssh["ip_version"], ssh["destination_port"]) == ("reject", 6, None)
    assert (group["ports"], group["admin_state_up"]) == ([guest["id"]], False)
    assert (group["ingress_firewall_policy_id"], group["egress_firewall_policy_id"]) == (None, policy["id"])
