import pytest

from tests.support.client import refused
from tests.support.databases import on_both_databases


@pytest.fixture
def clients(login):
    return login("ops", "admin"), login("red"), login("blue"), login("green")


def share(user, kind, resource, target, action="access_as_shared"):
    return user.create(
        "rbac_policy", object_type=kind, object_id=resource["id"], action=action, target_tenant=target
    )


@on_both_databases
def test_a_network_is_shared_with_one_project_for_as_long_as_it_needs_it(clients):
    admin, red, blue, green = clients
    network = red.create("network", name="net")
    subnet = red.subnet("10.0.0.0/24", network, name="sub")
    policy = share(red, "network", network, "blue")

    assert (blue.show("network", network)["shared"], red.show("network", network)["shared"]) == (True, False)
    assert blue.names("network", "shared=true") == red.names("network", "shared=false") == ["net"]
    assert blue.names("subnet", "shared=true") == ["sub"]
    assert green.list("network") == green.list("subnet") == blue.list("rbac_policy") == []
    for error, attempt in {
        "400 .*only its own project": lambda: share(blue, "network", network, "green"),
        "404": lambda: share(green, "network", network, "green"),
        "403 .*every project": lambda: red.update("rbac_policy", policy, target_tenant="*"),
        "409 DuplicateRbacPolicy": lambda: share(red, "network", network, "blue"),
    }.items():
        with refused(error):
            attempt()

    blue.port(subnet)
    with refused("409 RbacPolicyInUse.*blue"):
        red.update("rbac_policy", policy, target_tenant="green")
    everyone = share(admin, "network", network, "*")
    assert red.show("network", network)["shared"]
    red.remove("rbac_policy", policy)
    with refused("409 RbacPolicyInUse"):
        admin.remove("rbac_policy", everyone)
    with refused("409 InvalidSharedSetting"):
        admin.update("network", network, shared=False)
    blue.remove("port", blue.list("port")[0])
    admin.update("network", network, shared=False)
    assert admin.list("rbac_policy") == blue.list("network") == []


def test_an_external_network_can_be_kept_to_some_projects(clients):
    admin, red, blue, _ = clients
    public = admin.public()
    [policy] = admin.list("rbac_policy", "action=access_as_external&target_tenant=*")
    router = red.router(gateway=public)
    with refused("409 RbacPolicyInUse.*red"):
        admin.update("rbac_policy", policy, target_tenant="blue")
    admin.update("rbac_policy", policy, target_tenant="red")

    with refused("404"):
        blue.router(gateway=public)
    with refused("403 .*not shared"):
        red.port(public)
    assert [pool["cidr"] for pool in red.list("floatingip_pool")] == [public["cidr"]]
    assert blue.list("floatingip_pool") == []
    assert red.list("subnet", "router:external=true")[0]["router:external"]

    red.remove("router", router)
    admin.remove("rbac_policy", policy)
    assert not admin.list("network")[0]["router:external"]


def test_groups_scopes_and_pools_are_shared_and_held_alike(clients):
    admin, red, blue, _ = clients
    network, own = blue.create("network"), blue.create("security_group")
    scope = red.create("address_scope", ip_version=4)
    pool = red.create("subnetpool", name="p", prefixes=["10.0.0.0/8"], address_scope_id=scope["id"])
    group, addresses = red.create("security_group"), red.create("address_group")
    with refused("400 .*address scope"):
        share(red, "subnetpool", pool, "blue")
    with refused("400 .*only a network"):
        share(red, "security_group", group, "blue", "access_as_external")

    rule = {
        "security_group_id": own["id"],
        "direction": "ingress",
        "remote_address_group_id": addresses["id"],
    }
    for kind, resource, user, fields in [
        (
            "address_scope",
            scope,
            "subnetpool",
            {"name": "q", "prefixes": ["172.16.0.0/12"], "address_scope_id": scope["id"]},
        ),
        (
            "subnetpool",
            pool,
            "subnet",
            {"network_id": network["id"], "ip_version": 4, "subnetpool_id": pool["id"]},
        ),
        ("security_group", group, "port", {"network_id": network["id"], "security_groups": [group["id"]]}),
        ("address_group", addresses, "security_group_rule", rule),
    ]:
        with refused("404"):
            blue.create(user, **fields)
        policy = share(red, kind, resource, "blue")
        blue.create(user, **fields)
        assert [each["id"] for each in blue.list(kind, "shared=true")] == [resource["id"]]
        with refused("404" if kind == "address_group" else "403"):
            blue.update(kind, resource, name="mine")
        with refused("409 RbacPolicyInUse"):
            red.remove("rbac_policy", policy)

    spare = red.create("security_group")
    share(red, "security_group", spare, "blue")
    red.remove("security_group", spare)
    assert admin.list("rbac_policy", f"object_id={spare['id']}") == []


def test_the_default_external_network_stays_open_to_every_project(api):
    network = api.create("network", is_default=True, **{"router:external": True})
    [policy] = api.list("rbac_policy")
    with refused("409 RbacPolicyInUse.*default external"):
        api.remove("rbac_policy", policy)
    with refused("409 RbacPolicyInUse.*default external"):
        api.update("rbac_policy", policy, target_tenant="red")
    api.remove("rbac_policy", share(api, "network", network, "red", "access_as_external"))
    api.update("network", network, is_default=False)
    api.remove("rbac_policy", policy)


def test_a_router_takes_another_projects_gateway_address_only_if_its_project_is_named(clients):
    admin, red, blue, _ = clients
    network = red.create("network")
    subnet = red.subnet("10.0.0.0/24", network, allocation_pools=[{"start": "10.0.0.9", "end": "10.0.0.99"}])
    share(admin, "network", network, "*")
    router, kept = blue.router(), admin.port(subnet, "10.0.0.2", project_id="blue")
    with refused("400 .*another project's"):
        blue.attach(router, subnet_id=subnet["id"])
    with refused("400 .*outside the allocation pools"):
        blue.attach(router, port_id=kept["id"])
    blue.attach(router, port_id=blue.port(subnet)["id"])
    share(red, "network", network, "blue")
    assert blue.attach(blue.router(), subnet_id=subnet["id"])["project_id"] == "blue"
