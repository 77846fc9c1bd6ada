import time
from dataclasses import replace

import openstack
import pytest

from controller.apps.loadbalancer.flows.balancers import BalancingVerdict
from controller.apps.loadbalancer.model import MAX_MEMBERS, LoadBalancer
from tests.support.client import addresses, path, refused
from tests.support.databases import on_both_databases

POOL = {"protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN"}
MONITOR = {"type": "HTTP", "delay": 5, "timeout": 2, "max_retries": 2}


@pytest.fixture
def subnet(api):
    return api.subnet("10.0.0.0/24")


@pytest.fixture
def balancer(api, subnet):
    return api.create("loadbalancer", vip_subnet_id=subnet["id"])


@pytest.fixture
def pool(api, balancer):
    return api.create("pool", loadbalancer_id=balancer["id"], **POOL)


def members(api, pool, verb="GET", body=None, query=""):
    return api.call(verb, f"{path('pool', pool)}/members{query}", body)


@on_both_databases
def test_a_whole_tree_is_made_in_one_request_and_deleted_in_one(api, subnet):
    shared = POOL | {"name": "web", "members": [{"address": "10.0.0.5", "protocol_port": 80}]}
    balancer = api.create(
        "loadbalancer",
        vip_network_id=subnet["network_id"],
        pools=[shared | {"healthmonitor": MONITOR, "session_persistence": {"type": "http_cookie"}}],
        listeners=[
            {"protocol": "http", "protocol_port": port, "default_pool": {"name": "web"}} for port in (80, 81)
        ],
    )

    [pool], [port] = api.list("pool"), api.list("port")
    assert (balancer["pools"], len(pool["listeners"]), len(pool["members"])) == ([{"id": pool["id"]}], 2, 1)
    assert pool["session_persistence"]["type"] == "HTTP_COOKIE"
    assert (port["id"], addresses(port)) == (balancer["vip_port_id"], [balancer["vip_address"]])
    tree = api.call("GET", f"{path('loadbalancer', balancer)}/status")["statuses"]["loadbalancer"]
    assert (tree["provisioning_status"], tree["operating_status"]) == ("PENDING_CREATE", "OFFLINE")
    assert tree["listeners"][1]["pools"][0]["health_monitor"]["id"] == pool["healthmonitor_id"]

    with refused("400 .*cascade"):
        api.remove("loadbalancer", balancer)
    api.call("DELETE", f"{path('loadbalancer', balancer)}?cascade=True")
    assert not any(api.list(kind) for kind in ("loadbalancer", "listener", "pool", "healthmonitor", "port"))


def test_a_tree_with_one_bad_part_leaves_nothing(api, subnet):
    listener = {"protocol": "TCP", "protocol_port": 80}
    with refused("409 DuplicateListener"):
        api.create("loadbalancer", vip_subnet_id=subnet["id"], listeners=[listener, listener])
    assert api.list("loadbalancer") == api.list("port") == []


def test_the_vip_port_is_kept_from_its_tenant_and_a_borrowed_one_given_back(api, subnet):
    port = api.port(subnet, "10.0.0.80")
    balancer = api.create("loadbalancer", vip_port_id=port["id"])

    assert (balancer["vip_address"], balancer["vip_subnet_id"]) == ("10.0.0.80", subnet["id"])
    for change in ({"fixed_ips": []}, {"device_id": "x"}, {"admin_state_up": False}):
        with refused(f"409 .*{balancer['id']}.*{next(iter(change))}"):
            api.update("port", port, **change)
    with refused("409 .*is the VIP"):
        api.remove("port", port)
    with refused("409"):
        api.remove("network", {"id": subnet["network_id"]})
    with refused("409 PortInUse"):
        api.create("loadbalancer", vip_port_id=port["id"])
    api.update("port", port, name="front")

    api.remove("loadbalancer", balancer)
    after = api.show("port", port)
    assert (after["device_owner"], after["security_groups"]) == ("", port["security_groups"])


def test_what_cannot_work_is_refused_by_name(api, balancer, pool):
    mine, island = {"loadbalancer_id": balancer["id"]}, api.subnet("10.9.0.0/24")
    other = api.create("loadbalancer", vip_subnet_id=island["id"])
    listener = mine | {"protocol": "HTTP", "protocol_port": 80}
    monitor = MONITOR | {"pool_id": pool["id"]}
    for kind, body, error in [
        ("loadbalancer", {}, "vip_subnet_id"),
        (
            "loadbalancer",
            {"vip_subnet_id": island["id"], "provider": "ovn"},
            "register http://.*/load-balancer as",
        ),
        ("loadbalancer", {"vip_subnet_id": island["id"], "flavor_id": island["id"]}, "no enabled flavor"),
        ("listener", listener | {"protocol": "UDP", "connection_limit": 8001}, "may add up to 8000"),
        ("listener", listener | {"protocol": "SCTP"}, "'SCTP' is not supported"),
        ("listener", listener | {"protocol": "TERMINATED_HTTPS"}, "default_tls_container_ref"),
        ("listener", listener | {"default_tls_container_ref": pool["id"]}, "takes no certificate"),
        ("listener", listener | {"sni_container_refs": ["front.pem"]}, "a secret in Barbican"),
        ("listener", listener | {"client_authentication": "mandatory"}, "client_ca_tls_container_ref"),
        ("listener", listener | {"tls_versions": ["TLSv1.1", "TLSv1.3"]}, "missing"),
        ("listener", listener | {"tls_ciphers": "ROT13"}, "knows none"),
        ("listener", listener | {"tls_ciphers": "HIGH\n  verify none"}, "tls_ciphers"),
        ("listener", listener | {"hsts_max_age": 60}, "TERMINATED_HTTPS"),
        (
            "listener",
            listener | {"protocol": "TCP", "l7policies": [{"action": "REJECT"}]},
            "not read requests",
        ),
        ("listener", listener | {"allowed_cidrs": ["2001:db8::/64"]}, "family"),
        ("listener", listener | {"insert_headers": {"X-SSL-Issuer": "true"}}, "X-SSL-Issuer"),
        ("listener", listener | {"protocol": "HTTPS", "default_pool_id": pool["id"]}, "not HTTP"),
        ("listener", listener | {"loadbalancer_id": other["id"], "default_pool_id": pool["id"]}, "another"),
        ("pool", POOL, "listener_id or a loadbalancer_id"),
        ("pool", mine | POOL | {"lb_algorithm": "RANDOM"}, "RANDOM"),
        ("pool", mine | POOL | {"crl_container_ref": pool["id"]}, "ca_tls_container_ref"),
        ("pool", mine | POOL | {"session_persistence": {"type": "APP_COOKIE"}}, "cookie_name"),
        (
            "pool",
            mine | POOL | {"protocol": "TCP", "session_persistence": {"type": "HTTP_COOKIE"}},
            "cookies",
        ),
        ("healthmonitor", monitor | {"type": "SCTP"}, "'SCTP' is not supported"),
        ("healthmonitor", monitor | {"type": "TCP", "url_path": "/"}, "url_path"),
        ("healthmonitor", monitor | {"expected_codes": "299-200"}, "lower code first"),
    ]:
        with refused(f"400 .*{error}"):
            api.create(kind, **body)
    for member, error in [
        ({"address": "127.0.0.1"}, "loopback"),
        ({"address": "10.0.0.5", "monitor_address": "169.254.7.7"}, "link-local"),
        ({"address": balancer["vip_address"]}, "own"),
        ({"address": "2001:db8::5"}, "family"),
        ({"address": "10.0.0.5", "subnet_id": api.subnet("10.0.0.0/16")["id"]}, "overlaps"),
    ]:
        with refused(f"400 .*{error}"):
            members(api, pool, "POST", {"member": member | {"protocol_port": 80}})
    assert "no amphorae" in api.get("/load-balancer/v2/octavia/amphorae").json()["faultstring"]


def test_no_text_can_add_a_line_or_a_word_to_haproxys_file(api, pool):
    monitor = api.create("healthmonitor", pool_id=pool["id"], **MONITOR)
    for inside in ("\n", "\r", " ", "\t", "'", '"', "\\", "#", "\u2028"):
        for field, text in {"url_path": "/a{}b", "domain_name": "a{}b", "expected_codes": "200{}201"}.items():
            with refused(f"400 .*{field}"):
                api.update("healthmonitor", monitor, **{field: text.format(inside)})
        with refused("400 .*cookie_name"):
            api.update("pool", pool, session_persistence={"type": "APP_COOKIE", "cookie_name": f"a{inside}b"})

    typed = api.update(
        "healthmonitor", monitor, url_path="/up\r\n", expected_codes="200, 204", http_method="head"
    )
    assert (typed["url_path"], typed["expected_codes"], typed["http_method"]) == ("/up", "200,204", "HEAD")
    assert api.update("healthmonitor", monitor, url_path=None)["url_path"] == "/"


def test_members_are_replaced_as_a_set_and_those_that_stay_keep_their_ids(api, pool):
    def member(host, **fields):
        return {"address": f"10.0.0.{host}", "protocol_port": 80} | fields

    members(api, pool, "PUT", {"members": [member(5), member(6)]})
    before = {each["address"]: each["id"] for each in members(api, pool)["members"]}
    reply = api.put(f"{path('pool', pool)}/members", json={"members": [member(6, weight=9), member(7)]})
    members(api, pool, "PUT", {"members": [member(8)]}, "?additive_only=true")

    after = {each["address"]: each for each in members(api, pool)["members"]}
    assert (reply.status_code, sorted(after)) == (202, ["10.0.0.6", "10.0.0.7", "10.0.0.8"])
    assert (after["10.0.0.6"]["id"], after["10.0.0.6"]["weight"]) == (before["10.0.0.6"], 9)
    with refused("409 DuplicateMember"):
        members(api, pool, "POST", {"member": member(7)})
    with refused(f"400 .*at most {MAX_MEMBERS}"):
        members(api, pool, "PUT", {"members": [member(5)] * (MAX_MEMBERS + 1)})


def test_a_batch_resets_what_it_leaves_out_but_for_name_and_tags(api, pool):
    node = {"address": "10.0.0.5", "protocol_port": 80}
    usual = {
        "weight": 1,
        "backup": False,
        "admin_state_up": True,
        "monitor_port": None,
        "monitor_address": None,
    }
    local = {"weight": 5, "backup": True, "admin_state_up": False, "monitor_port": 32001}
    members(api, pool, "PUT", {"members": [node | local | {"monitor_address": "10.0.0.6", "name": "node"}]})
    members(api, pool, "PUT", {"members": [node]})

    [member] = members(api, pool)["members"]
    assert (usual | {"name": "node"}).items() <= member.items()
    assert time.strptime(member["created_at"], "%Y-%m-%dT%H:%M:%S")  # as gophercloud reads it


def test_a_members_address_is_shown_as_it_was_typed_and_compared_as_an_address(api):
    balancer = api.create("loadbalancer", vip_subnet_id=api.subnet("2001:db8::/64")["id"])
    pool = api.create("pool", loadbalancer_id=balancer["id"], **POOL)
    members(api, pool, "POST", {"member": {"address": "2001:DB8:0::0A", "protocol_port": 80}})

    [member] = members(api, pool, query="?address=2001:db8::0:a")["members"]
    assert member["address"] == "2001:DB8:0::0A"
    with refused("409 DuplicateMember"):
        members(api, pool, "POST", {"member": {"address": "2001:db8::a", "protocol_port": 80}})


def test_lists_are_ordered_and_filtered_as_octavias(api, balancer):
    def names(query=""):
        return "".join(each["name"] for each in api.call("GET", f"/v2/lbaas/pools?{query}")["pools"])

    pools = [api.create("pool", loadbalancer_id=balancer["id"], name=name, **POOL) for name in "caebd"]
    monitor = api.create("healthmonitor", pool_id=pools[3]["id"], **MONITOR)
    listener = api.create(
        "listener",
        loadbalancer_id=balancer["id"],
        protocol="HTTP",
        protocol_port=80,
        default_pool_id=pools[1]["id"],
        l7policies=[{"action": "REDIRECT_TO_POOL", "redirect_pool": {"name": "d"}}],
    )

    assert (names(), names(f"marker={pools[1]['id']}&limit=2")) == ("caebd", "eb")
    assert (names("sort=name"), names("sort=protocol:asc,name:desc")) == ("abcde", "edcba")
    assert (names(f"listener_id={listener['id']}"), names(f"healthmonitor_id={monitor['id']}")) == ("ad", "b")
    tree = api.call("GET", f"{path('loadbalancer', balancer)}/statuses")["statuses"]["loadbalancer"]
    assert [each["name"] for each in tree["listeners"][0]["pools"]] == ["a", "d"]
    with refused("409 PoolInUseByL7Policy"):
        api.remove("pool", pools[4])
    api.call("DELETE", f"{path('loadbalancer', balancer)}?cascade=True")


def test_the_vips_groups_are_its_ports(api, subnet):
    first, second = (api.create("security_group", name=name)["id"] for name in "ab")
    balancer = api.create("loadbalancer", vip_subnet_id=subnet["id"], vip_sg_ids=[first])
    port = {"id": balancer["vip_port_id"]}

    assert balancer["vip_sg_ids"] == api.show("port", port)["security_groups"] == [first]
    api.update("port", port, security_groups=[second])
    assert api.show("loadbalancer", balancer)["vip_sg_ids"] == [second]
    api.update("loadbalancer", balancer, vip_sg_ids=None)
    assert api.show("port", port)["security_groups"] == []
    with refused("404 .*SecurityGroup"):
        api.update("loadbalancer", balancer, vip_sg_ids=[subnet["id"]])


def test_a_verdict_on_an_earlier_change_does_not_make_a_later_one_active(api, store, balancer):
    def status():
        return api.show("loadbalancer", balancer)["provisioning_status"]

    verdict = BalancingVerdict(
        id=balancer["id"], model=LoadBalancer, status="ACTIVE", operating_status="ONLINE", generation=0
    )
    store.set_statuses([verdict])
    assert status() == "ACTIVE"

    api.create("listener", loadbalancer_id=balancer["id"], protocol="TCP", protocol_port=80)
    store.set_statuses([verdict])
    assert status() == "PENDING_UPDATE"
    store.set_statuses([replace(verdict, generation=1)])
    assert status() == "ACTIVE"


@pytest.mark.filterwarnings("ignore:Support for InfluxDB")
def test_the_sdk_finds_the_api(api, listener, balancer, pool):
    octavia = openstack.connect(
        auth_type="none", endpoint=listener.url, load_yaml_config=False, load_envvars=False
    ).load_balancer

    made = octavia.create_listener(load_balancer_id=balancer["id"], protocol="HTTP", protocol_port=80)
    octavia.create_member(pool["id"], address="10.0.0.5", protocol_port=80)
    assert [each.id for each in octavia.listeners(load_balancer_id=balancer["id"])] == [made.id]
    assert octavia.get_load_balancer_statistics(balancer["id"]).total_connections == 0
    octavia.delete_load_balancer(balancer["id"], cascade=True)
    assert api.list("loadbalancer") == []


def test_octavias_endpoint_lists_versions_that_have_source_ranges(api, login):
    versions = api.call("GET", "/load-balancer/")["versions"]  # with no token

    assert [each["id"] for each in versions] == [f"v2.{minor}" for minor in range(30)]
    assert [each["status"] for each in versions[-2:]] == ["SUPPORTED", "CURRENT"]
    providers = f"{versions[-1]['links'][0]['href']}/lbaas/providers"
    assert api.get(providers).status_code == 401
    names = [each["name"] for each in login("red").call("GET", providers)["providers"]]
    assert names == ["baryon", "amphora", "octavia", "ovn"]


@pytest.mark.parametrize("root", ["/load-balancer/v2/lbaas", "/load-balancer/v2.0/lbaas"])
def test_octavias_providers_are_taken_at_its_endpoint(api, subnet, root):
    def create(provider):
        body = {"loadbalancer": {"vip_subnet_id": subnet["id"], "provider": provider}}
        return api.call("POST", f"{root}/loadbalancers", body)["loadbalancer"]["provider"]

    assert [create(each) for each in ("Amphora", "octavia", "ovn", None)] == [
        "amphora",
        "octavia",
        "ovn",
        "baryon",
    ]
    with refused("400 .*provider"):
        create("f5")
    assert len(api.list("loadbalancer")) == 4
    link = api.call("GET", f"{root}/loadbalancers?limit=1")["loadbalancers_links"][0]["href"]
    assert f"{root}/loadbalancers?" in link


def test_openstacksdk_finds_the_version_and_restricts_a_listener(api, subnet):
    url = str(api.base_url).rstrip("/")
    options = {
        "load_yaml_config": False,
        "load_envvars": False,
        "auth_type": "none",
        "auth": {"endpoint": url},
    }
    octavia = openstack.connect(
        load_balancer_endpoint_override=f"{url}/load-balancer", **options
    ).load_balancer

    assert octavia.get_endpoint_data().api_version == (2, 29)
    balancer = octavia.create_load_balancer(vip_subnet_id=subnet["id"], provider="amphora", tags=["kube"])
    octavia.create_listener(
        load_balancer_id=balancer.id, protocol="TCP", protocol_port=6443, allowed_cidrs=["192.0.2.0/24"]
    )
    assert [each.allowed_cidrs for each in octavia.listeners()] == [["192.0.2.0/24"]]
    assert [each.provider for each in octavia.load_balancers(tags="kube")] == ["amphora"]
