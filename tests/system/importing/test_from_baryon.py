"""From one real server into another, by the real command."""

import json
import os
import re
import socket
import subprocess
import sys

import pytest

from controller.importing.catalogue import collections
from controller.model.declaration import KINDS
from tests.support.client import Client, provider
from tests.support.features import PLUGINS, REGISTRY
from tests.support.identity import Identity
from tests.support.plugins import from_plugins
from tests.support.server import BARYON, Server
from tests.system.importing.neutron import entry, recorded, serving

HOSTILE = "web\x1b[2J\nImported."
SERVED = {kind.singular for model, kind in KINDS.items() if model in REGISTRY.services}
# What each cloud works out for itself.
VOLATILE = {
    "updated_at",
    "revision_number",
    "status",
    "provisioning_status",
    "operating_status",
    "status_reason",
}


def client(server):
    return Client(base_url=server.answers("/readyz").url, trust_env=False, timeout=60)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with (
        Server(tmp_path_factory.mktemp("source"), variables={"BARYON_MAX_PAGE_SIZE": "200"}) as source,
        Server(tmp_path_factory.mktemp("target")) as target,
    ):
        yield source, target


@pytest.fixture
def nowhere():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def below(api, parent_path, kind, **fields):
    return api.call("POST", f"/v2.0/{parent_path}/{kind}s", {kind: fields})[kind]


def furnish(api):
    api.create("default_security_group_rule", direction="ingress", protocol="icmp", used_in_default_sg=True)
    scope = api.create("address_scope", name="scope", ip_version=4, shared=True)
    pool = api.create("subnetpool", name="pool", prefixes=["10.8.0.0/16"], address_scope_id=scope["id"])
    gold = api.call("POST", "/v2.0/qos/policies", {"policy": {"name": "gold", "shared": True}})["policy"]
    limited, rules = {"qos_policy_id": gold["id"]}, f"qos/policies/{gold['id']}"
    below(api, rules, "bandwidth_limit_rule", max_kbps=1000)
    below(api, rules, "packet_rate_limit_rule", max_kpps=10)
    below(api, rules, "dscp_marking_rule", dscp_mark=26)
    public = api.public()
    exclusive = api.create("network", name="exclusive", **provider("vlan", "physnet1", 7))
    share = {"object_type": "network", "object_id": exclusive["id"], "action": "access_as_external"}
    api.create("rbac_policy", target_tenant="red", **share)
    network = api.create("network", name=HOSTILE, project_id="red", tags=["a"], description="Grüße", mtu=1400)
    web = api.subnet("10.0.0.0/24", network, name="web", dns_nameservers=["10.0.0.53"])
    web6 = api.subnet("2001:db8::/64", network, ipv6_ra_mode="slaac", ipv6_address_mode="slaac")
    many = api.subnet("10.8.0.0/20", subnetpool_id=pool["id"])
    api.update("subnet", api.subnet("10.9.0.0/24", gateway_ip=None), allocation_pools=[])
    # It must not fall to the networks that its project already has.
    api.call("POST", "/v2.0/qos/policies", {"policy": {"project_id": "red", "is_default": True}})
    office = api.create("address_group", name="office", addresses=["192.0.2.0/24"])
    group = api.create("security_group", name="web", project_id="red")
    for remote in ({"remote_group_id": group["id"]}, {"remote_address_group_id": office["id"]}):
        api.create("security_group_rule", security_group_id=group["id"], direction="ingress", **remote)
    guest = api.port(
        web,
        name="guest",
        project_id="red",
        device_owner="compute:nova",
        device_id="instance",
        security_groups=[group["id"]],
        allowed_address_pairs=[{"ip_address": "10.0.0.200"}],
        extra_dhcp_opts=[{"opt_name": "bootfile-name", "opt_value": "pxe"}],
        dns_name="guest",
        **limited | {"binding:host_id": "hv1", "binding:profile": {"a": 1}},
    )
    other = api.port(web, "10.0.0.77", name="other", port_security_enabled=False)
    api.create_all("port", [{"network_id": many["network_id"]}] * 600)
    router = api.router(web, web6, name="edge", ha=True)
    gateway = {"network_id": public["network_id"], "enable_snat": False} | limited
    routes = [{"destination": "10.7.0.0/24", "nexthop": "10.0.0.77"}]
    api.update("router", router, external_gateway_info=gateway, routes=routes)
    api.create("floatingip", floating_network_id=public["network_id"], port_id=guest["id"], **limited)
    shared = api.create("floatingip", floating_network_id=public["network_id"])
    inside = {"internal_port_id": other["id"], "internal_ip_address": "10.0.0.77", "internal_port": 22}
    below(api, f"floatingips/{shared['id']}", "port_forwarding", external_port=2222, **inside)
    api.call("PUT", "/v2.0/quotas/red", {"quota": {"port": 1}})
    monitor = {"type": "HTTP", "delay": 5, "timeout": 2, "max_retries": 3}
    members = [{"address": "10.0.0.77", "protocol_port": 80, "subnet_id": web["id"]}]
    behind = {"protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN", "members": members, "healthmonitor": monitor}
    listener = {
        "protocol": "HTTP",
        "protocol_port": 80,
        "allowed_cidrs": ["10.0.0.0/8"],
        "default_pool": behind,
    }
    listener["l7policies"] = [
        {
            "action": "REJECT",
            "position": 1,
            "rules": [{"type": "PATH", "compare_type": "REGEX", "value": value}],
        }
        for value in "abc"
    ]

    def offer(path, key, **fields):
        return api.call("POST", f"/v2/lbaas/{path}", {key: {"name": "usual", **fields}})[key]["id"]

    own = {"provider_name": "baryon"}
    profile = offer("flavorprofiles", "flavorprofile", flavor_data="{}", **own)
    offers = {
        "flavor_id": offer("flavors", "flavor", flavor_profile_id=profile),
        "availability_zone": "usual",
    }
    profile = offer(
        "availabilityzoneprofiles", "availability_zone_profile", availability_zone_data="{}", **own
    )
    offer("availabilityzones", "availability_zone", availability_zone_profile_id=profile)
    balancer = api.create(
        "loadbalancer", vip_subnet_id=web["id"], listeners=[listener], vip_qos_policy_id=gold["id"], **offers
    )
    assert (
        api.show("port", {"id": balancer["vip_port_id"]})["qos_policy_id"]
        == balancer["vip_qos_policy_id"]
        == gold["id"]
    )
    api.create("floatingip", floating_network_id=public["network_id"], port_id=balancer["vip_port_id"])
    rule = api.create("firewall_rule", action="reject", protocol="tcp", destination_port="23")
    policy = api.create("firewall_policy", firewall_rules=[rule["id"]], audited=True)
    api.create("firewall_group", ingress_firewall_policy_id=policy["id"], ports=[guest["id"]])
    label = api.create("metering_label", name="all")
    api.create(
        "metering_label_rule",
        metering_label_id=label["id"],
        direction="egress",
        remote_ip_prefix="10.0.0.0/8",
    )


def steady(value):
    if isinstance(value, dict):
        return {name: steady(each) for name, each in value.items() if name not in VOLATILE}
    if isinstance(value, list):  # the order of a list of resources is that of their making
        items = list(map(steady, value))
        return sorted(items, key=lambda each: each["id"]) if value and "'id'" in str(value[0]) else items
    return value


def everything(api):
    api.call("GET", "/baryon/v1/converged")  # each status that is stored later would be a new revision
    found = {}
    for each in (each for each in collections(PLUGINS) if each.kind in SERVED):
        found[each.kind] = []
        for parent in found[each.parent] if each.parent else [{"id": ""}]:
            url = each.path.format_map({each.parent_field: parent["id"]})
            while url:
                reply = api.call("GET", url)
                found[each.kind] += reply[each.key]
                links = reply.get(f"{each.key}_links", ())
                url = next((link["href"] for link in links if link["rel"] == "next"), None)
    for network in found["network"]:
        network["subnets"].sort()
    return steady(found)


def changes(report):
    return {
        (kind, outcome): number
        for kind, count in report["counts"].items()
        for outcome, number in count.items()
        if number and outcome != "unchanged"
    }


def test_all_is_carried_over_and_later_runs_follow_the_source(servers, importer, tmp_path):
    old, new = map(client, servers)
    urls = [server.url for server in servers]
    for each in (furnish, *from_plugins("populate")):
        each(old)
    wanted = everything(old)
    missing = [kind for kind, found in wanted.items() if not found]
    assert not missing, "make one of each in `populate` of tests/features/NAME/support.py"

    before = everything(new)  # which gives the target a default group and default rules of its own
    rehearsal = importer(*urls, "--dry-run", "--json")
    assert everything(new) == before
    assert {(each["verdict"], each["kind"]) for each in rehearsal["remarks"]} == {
        ("removed", "security_group"),
        ("removed", "default_security_group_rule"),
    }

    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"old": entry(urls[0])}}))
    variables = {
        "OS_CLIENT_CONFIG_FILE": str(tmp_path / "clouds.yaml"),
        "BARYON_URL": urls[1],
        "no_proxy": "*",
    }
    command = [sys.executable, *BARYON, "import", "--from", "old"]
    with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE, text=True) as killed:
        assert any(line.startswith("Importing network") for line in killed.stderr)
        killed.kill()
    report = importer(*urls, "--json")
    assert everything(new) == wanted
    # On a slow machine, the first may have finished before it was killed.
    assert report == rehearsal | {"dry_run": False} or not changes(report)

    revisions = new.list("port", "fields=revision_number")
    assert importer(*urls).stdout.endswith("Nothing to change.\n")
    assert new.list("port", "fields=revision_number") == revisions

    # A rule goes, an address passes to a new port, and a router is replaced under its floating IPs.
    [guest], [router], [web] = (
        old.list("port", "name=guest"),
        [each for each in old.list("router") if each["routes"]],
        old.list("subnet", "name=web"),
    )
    old.remove(
        "security_group_rule",
        old.list("security_group_rule", f"security_group_id={guest['security_groups'][0]}")[0],
    )
    old.remove("port", old.list("port", "name=other")[0])
    old.port(web, "10.0.0.77", name="heir")
    old.update("port", guest, security_groups=[old.create("security_group")["id"]], qos_policy_id=None)
    old.call("PUT", f"/v2.0/ports/{guest['id']}/tags", {"tags": ["new"]})
    pointed = [each for each in old.list("floatingip") if each["port_id"]]
    for each in pointed:
        old.update("floatingip", each, port_id=None)
    for kind in ("ipsec_site_connection", "vpnservice"):
        old.remove(kind, old.list(kind)[0])
    old.update("router", router, routes=[])
    for port in old.list("port", f"device_owner=network:router_interface&device_id={router['id']}"):
        old.detach(router, port_id=port["id"])
    old.remove("router", router)
    old.router(web, gateway=router["external_gateway_info"])
    for each in pointed:
        old.update("floatingip", each, port_id=each["port_id"])
    old.remove("network", old.list("network", "name=exclusive")[0])
    old.update("network", {"id": web["network_id"]}, description="Changed")
    old.remove("firewall_group", old.update("firewall_group", old.list("firewall_group")[0], ports=[]))
    old.call("DELETE", f"/v2/lbaas/loadbalancers/{old.list('loadbalancer')[0]['id']}?cascade=true")
    own = new.create("address_group", name="the target's own")
    report = importer(*urls, "--json")
    assert {each["verdict"] for each in report["remarks"]} == {"removed"}
    new.remove("address_group", own)
    assert everything(new) == everything(old)
    assert not changes(importer(*urls, "--json"))

    # A clash is reported with what depends on it, and no name is obeyed by the terminal.
    new.create("network", **provider("vxlan", segmentation_id=999))
    clashing = old.create("network", name=HOSTILE, **provider("vxlan", segmentation_id=999))
    old.create("port", name="stranded", network_id=clashing["id"])
    said = importer(*urls, exits=4)
    network, port = [line for line in said.stdout.splitlines() if line.startswith("left out")]
    assert network.startswith(r"left out: network web\x1b[2J\nImported. (") and "id 999 is in use" in network
    assert port.startswith("left out: port stranded") and f"({clashing['id']}), which is left out" in port
    assert said.stdout.endswith("Not all came whole: see above.\n")
    assert "\x1b" not in said.output and "Importing port: " in said.stderr
    assert "Traceback" not in servers[1].log


def test_what_stands_in_the_way_is_named_with_its_exit_code(servers, importer, nowhere, tmp_path):
    source, target = (server.answers("/readyz").url for server in servers)
    assert "It has: old." in importer(source, target, name="older", exits=2).stderr
    unreached = importer(nowhere, target, exits=3).stderr
    assert re.fullmatch(r"baryon: cloud old: it cannot be reached: .{,100}Connection refused\n", unreached)
    assert "it is the target itself" in importer(target, target, exits=2).stderr
    assert "cannot reach the controller" in importer(source, nowhere, exits=3).stderr
    assert "no Networking API answers" in importer(f"{source}/elsewhere", target, exits=3).stderr
    for body in ({"resources": {}}, {"source": "a", "resources": {"port": [{"id": 1}]}}):
        assert servers[1].http.post("/baryon/v1/import", json=body).status_code == 400

    with Identity() as identity:
        admin, member = identity.account("ops", "admin"), identity.account("red", "member")

        def signing_in(account, **wrong):
            given = identity.environment(account).items()
            auth = {
                name.lower().removeprefix("os_"): value for name, value in given if name != "OS_AUTH_TYPE"
            }
            return {"auth": auth | wrong}

        variables = identity.environment(admin) | {"BARYON_PLUGINS": "none,qos"}
        with Server(tmp_path, variables=variables, auth="keystone") as guarded:
            identity.catalog["network"] = guarded.answers("/readyz").url
            assert importer(signing_in(admin), target, "--dry-run", "--json")["counts"]
            assert "needs an admin's credentials" in importer(signing_in(member), target, exits=2).stderr
            assert (
                "signing in has failed" in importer(signing_in(admin, password="x"), target, exits=2).stderr
            )
            token = identity.issue(member)
            assert "Only an admin" in importer(source, guarded.url, exits=2, BARYON_TOKEN=token).stderr
            assert guarded.http.post("/baryon/v1/import", headers={"X-Auth-Token": token}).status_code == 403

            # This target has no firewall plugin.
            with serving(recorded()) as neutron:
                said = importer(neutron, guarded.url, exits=4, BARYON_TOKEN=identity.issue(admin)).stdout
            assert re.search(
                r"^left out: firewall_group edge .*plugin is not switched on", said, re.MULTILINE
            )
            assert re.search(r"^closed: port .* Its firewall_group edge ", said, re.MULTILINE)
            assert "Extensions that only the source has: segment." in said
