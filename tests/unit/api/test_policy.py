"""Permissions have Neutron's names, and one module compares roles with them."""

import ast
import sys
from pathlib import Path

import pytest

from controller.model.declaration import ADMIN, KINDS
from controller.model.errors import Forbidden
from controller.model.network import Network
from controller.model.port import Port
from controller.model.rbac_policy import RbacPolicy
from controller.model.router import Router
from controller.model.subnet import Subnet
from controller.services.listing import Query
from controller.services.policy import Permission
from tests.support.features import REGISTRY
from tests.support.users import User

ROOT = Path(__file__).parents[3]
PACKAGES = ("controller", "baryon_plugins")
# Keystone's module takes the roles from a token, and refuses one that has none.
KNOW_ROLES = {"controller/services/caller.py", "controller/api/keystone.py"}
FIELD_OPTIONS = {"get": "read", "create": "create", "update": "update"}


def every_permission():
    for service in REGISTRY.services.values():
        offered = {"get", *service.operations.intersection({"create", "update", "delete"})}
        yield from map(service.permission, offered)
        yield from map(service.permission_to, service.actions())
        for field in KINDS[service.model].attributes.values():
            for operation in offered & FIELD_OPTIONS.keys():
                if getattr(field, FIELD_OPTIONS[operation]) is ADMIN:
                    yield service.permission(operation).for_field(field)
    for name, module in list(sys.modules.items()):
        if name.startswith(PACKAGES):
            yield from permissions_in(vars(module))


def permissions_in(names):
    for name, value in names.items():
        if isinstance(value, Permission):
            yield value
        elif isinstance(value, dict) and isinstance(name, str) and not name.startswith("__"):
            yield from permissions_in(value)


def line_of(permission):
    grantees = permission.grantees
    return " ".join([permission.rule, *grantees.anywhere, *(f"owning-{role}" for role in grantees.as_owner)])


def test_the_rules_keep_their_names_and_let_the_same_roles_in():
    held = set(Path(__file__).with_name("policy_rules.txt").read_text().splitlines())
    assert held - set(map(line_of, every_permission())) == set()


def role_tests(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and node.attr in ("roles", "anywhere", "as_owner"):
            yield node.lineno
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == "Forbidden":
            yield node.lineno


def test_no_other_module_looks_at_a_role_or_forbids():
    files = (file for package in PACKAGES for file in (ROOT / package).rglob("*.py"))
    found = {str(file.relative_to(ROOT)) for file in files if any(role_tests(file.read_text()))}
    assert found == KNOW_ROLES


def test_a_refusal_names_its_rule(users):
    admin, red, blue = users
    reader = User(red.store, red.caller.project_id, "reader")
    shared, _ = admin.network(shared=True, **{"router:external": True})
    own, _ = red.network()
    port, router = blue.create(Port, network_id=shared), red.create(Router)
    gateway = {"external_gateway_info": {"network_id": shared, "enable_snat": False}}
    sharing = {"object_type": "network", "object_id": own, "action": "access_as_shared"}
    actions = {each.name: each for each in red[Router].service.actions()}
    attempts = {
        "create_network": lambda: reader.create(Network),
        "update_network": lambda: red[Network].update(shared, {"name": "n"}),
        "delete_network": lambda: reader[Network].delete(own),
        "update_network:shared": lambda: red[Network].update(own, {"shared": True}),
        "create_subnet": lambda: red.create(Subnet, network_id=shared, ip_version=4, cidr="10.1.0.0/24"),
        "create_port:binding:host_id": lambda: red.create(Port, network_id=own, **{"binding:host_id": "h"}),
        "get_port:binding:host_id": lambda: red[Port].search(Query(order=[("binding:host_id", True)])),
        "create_port:mac_address": lambda: red.create(
            Port, network_id=shared, mac_address="fa:16:3e:00:00:01"
        ),
        "update_port:fixed_ips:ip_address": lambda: blue[Port].update(
            port, {"fixed_ips": [{"ip_address": "10.0.0.99"}]}
        ),
        "update_port:device_owner": lambda: blue[Port].update(port, {"device_owner": "network:dhcp"}),
        "update_port:port_security_enabled": lambda: blue[Port].update(
            port, {"port_security_enabled": False}
        ),
        "create_router:external_gateway_info:enable_snat": lambda: red.create(Router, **gateway),
        "update_router:external_gateway_info:enable_snat": lambda: red[Router].update(router, gateway),
        "add_router_interface": lambda: reader[Router].act(router, actions["add_router_interface"], {}),
        "get_l3-agents": lambda: red[Router].act(router, actions["list_l3_agents"], None),
        "create_rbac_policy:target_tenant": lambda: red.create(RbacPolicy, target_tenant="*", **sharing),
    }
    for rule, attempt in attempts.items():
        with pytest.raises(Forbidden, match=f"^rule:{rule} is disallowed by policy"):
            attempt()
    assert admin[Router].update(router, gateway)["external_gateway_info"]["enable_snat"] is False
