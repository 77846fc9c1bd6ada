import json

from controller.api.rest.call import MAX_BODY_BYTES
from controller.installed import owner_of
from controller.model.declaration import KINDS, NOBODY
from controller.services.validation import MAX_BULK
from tests.support.client import path, refused
from tests.support.databases import on_both_databases
from tests.support.features import REGISTRY

UNSTORABLE = ["a\0b", "\ud800", 2**63, 10**400, float("nan"), {"a\0": 1}, [["\udfff"]]]
ODD = [None, True, -1, 2**62, 1.5, "", "é\n", "x" * 300, "::/1", [], [None], [{}], {}, {"a": []}]


def test_a_malformed_body_is_named_and_writes_nothing(api):
    for body, error in [
        (b"", "400 .*Malformed JSON"),
        (b'{"network": {"name": "\xff"}}', "400 .*Malformed JSON"),
        (b'{"network": {"mtu": ' + b"9" * 5000 + b"}}", "400 .*Malformed JSON"),
        (b"[" * 100_000, "400 .*nested"),
        (b'{"network": {"name": ' + b"[" * 17 + b"]" * 17 + b"}}", "400 .*name.*nested more than 16"),
        (b"[]", "400 .*'network' or 'networks'"),
        (b'{"port": {}}', "400 .*'network' or 'networks'"),
        (b'{"network": []}', "400 .*must be an object"),
        (b'{"networks": {}}', "400 .*must be a list"),
        (b'{"networks": []}', "400 .*from 1 to"),
        (json.dumps({"networks": [{}] * (MAX_BULK + 1)}), "400 .*from 1 to 1000"),
        (b'{"network": {"shared": "perhaps"}}', "400 .*shared.*boolean"),
        (b'{"network": {"status": "ACTIVE"}}', "400 .*'status' not allowed in POST"),
        (b'{"network": {"qinq": true}}', "400 .*Unrecognized.*qinq"),
        (b'{"network": {"segment_key": "x"}}', "400 .*Unrecognized.*segment_key"),
        (b'{"network": {"\\ud800": 1}}', "400 .*Unrecognized"),
        (b" " * (MAX_BODY_BYTES + 1), "413 .*at most"),
        (iter([b" " * MAX_BODY_BYTES, b"{}"]), "413 .*at most"),
    ]:
        with refused(error):
            api.call("POST", "/v2.0/networks", content=body)
    with refused("400 .*Required attribute 'network_id'"):
        api.create("port")
    assert api.list("network") == []


@on_both_databases
def test_a_malformed_query_is_named(api):
    api.port(api.subnet("10.0.0.0/24"))  # any marker will do for an empty list
    for query, error in {
        "colour=red": "400 .*colour",
        "key=1": "400 .*key",
        "name=a%00": "400 .*name.*NUL",
        "admin_state_up=perhaps": "400 .*admin_state_up",
        f"revision_number={2**70}": "400 .*revision_number",
        "limit=-1": "400 .*limit",
        f"limit={2**70}": "400 .*limit",
        "marker=%00": "400 .*marker",
        "limit=1&marker=gone": "404 PortNotFound",
        "sort_key=fixed_ips&sort_dir=asc": "400 .*fixed_ips",
        "sort_key=name&sort_dir=up": "400 .*sort_dir",
        "fixed_ips=10.0.0.1": "400 .*ip_address=VALUE",
        "changed_since=yesterday": "400 .*changed_since",
        "id=a&" * 5001: "400 .*at most 5000",
    }.items():
        with refused(error):
            api.list("port", query)
    with refused("400 .*NUL"):
        api.show("port", {"id": "%00"})
    assert api.list("port", f"limit={2**62}&revision_number={2**62}") == []


@on_both_databases
def test_no_value_of_any_declared_field_breaks_the_server(api, thinned):
    network = api.create("network")
    public, inside = api.public(), api.subnet("10.9.0.0/24")
    api.router(inside, gateway=public)
    floating_ip = api.create("floatingip", floating_network_id=public["network_id"])
    nested = {"port_forwarding": f"{path('floatingip', floating_ip)}/port_forwardings"}
    balancer = {"loadbalancer_id": api.create("loadbalancer", vip_subnet_id=inside["id"])["id"]}
    new_pool = balancer | {"protocol": "HTTP", "lb_algorithm": "SOURCE_IP"}
    pool = api.create("pool", **new_pool)
    nested["member"] = f"{path('pool', pool)}/members"
    listener = api.create("listener", **balancer, protocol="HTTP", protocol_port=81)
    policy = {"listener_id": listener["id"], "action": "REJECT"}
    nested["l7rule"] = f"{path('l7policy', api.create('l7policy', **policy))}/rules"
    valid = {
        "l7policy": policy,
        "l7rule": {"type": "PATH", "compare_type": "EQUAL_TO", "value": "/"},
        "loadbalancer_flavor_profile": {"name": "p", "provider_name": "baryon", "flavor_data": "{}"},
        "loadbalancer_zone_profile": {"name": "p", "provider_name": "baryon", "availability_zone_data": "{}"},
        "loadbalancer": {"vip_subnet_id": api.subnet("10.8.0.0/20")["id"]},
        "listener": balancer | {"protocol": "HTTP", "protocol_port": 80},
        "pool": new_pool,
        "member": {"address": "10.9.0.9", "protocol_port": 80},
        "healthmonitor": {"pool_id": pool["id"], "type": "HTTP", "delay": 1, "timeout": 1, "max_retries": 1},
        "router": {},
        "floatingip": {"floating_network_id": public["network_id"]},
        "port_forwarding": {
            "external_port": 80,
            "internal_port": 80,
            "internal_port_id": api.port(inside, "10.9.0.5")["id"],
            "internal_ip_address": "10.9.0.5",
        },
        "address_scope": {"ip_version": 4},
        "network": {},
        "subnet": {"network_id": network["id"], "ip_version": 4, "cidr": "10.0.0.0/24"},
        "subnetpool": {"name": "p", "prefixes": ["10.0.0.0/8"]},
        "port": {"network_id": network["id"]},
        "security_group": {},
        "security_group_rule": {
            "security_group_id": api.create("security_group")["id"],
            "direction": "ingress",
        },
        "address_group": {},
        "log": {"resource_type": "security_group"},
        "default_security_group_rule": {"direction": "ingress"},
        "rbac_policy": {
            "object_type": "network",
            "object_id": network["id"],
            "action": "access_as_shared",
            "target_tenant": "blue",
        },
        "node": {"name": "hv1", "ovsdb": "unix:/nowhere", "tunnel_ip": "192.0.2.1"},
    }

    def send(verb, url, name, body, field):
        for value in thinned(UNSTORABLE + ODD):
            reply = api.request(verb, url, content=json.dumps({name: body | {field: value}}))
            assert reply.status_code < 500, (verb, name, field, value)
            if any(value is each for each in UNSTORABLE):
                assert (reply.status_code, field in reply.text) == (400, True), (verb, name, field, value)

    for kind in (
        KINDS[model]
        for model, service in REGISTRY.services.items()
        if "create" in service.operations and not owner_of(model)
    ):
        service, body = REGISTRY.services[kind.model], valid[kind.singular]
        name = service.wrappers[0] if service.wrappers else kind.singular
        url = nested.get(kind.singular) or service.paths[0]
        existing = api.call("POST", url, {name: body})[name]
        if kind.singular == "loadbalancer_flavor_profile":
            valid["loadbalancer_flavor"] = {"name": "f", "flavor_profile_id": existing["id"]}
        if kind.singular == "loadbalancer_zone_profile":
            valid["loadbalancer_zone"] = {"name": "z", "availability_zone_profile_id": existing["id"]}
        for field in kind.attributes.values():
            if field.create is not NOBODY:
                send("POST", url, name, body, field.api_name)
            if field.update is not NOBODY and "update" in REGISTRY.services[kind.model].operations:
                send("PUT", f"{url}/{existing.get('id') or existing['name']}", name, {}, field.api_name)
