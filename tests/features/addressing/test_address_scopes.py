from tests.support.client import refused


def pool(api, prefix, scope=None):
    return api.create("subnetpool", name="pool", prefixes=[prefix], address_scope_id=scope and scope["id"])


def test_the_pools_of_a_scope_never_overlap(api):
    scope = api.create("address_scope", ip_version=4, shared=True)
    first, outsider = pool(api, "10.0.0.0/16", scope), pool(api, "10.0.0.0/8")
    second = pool(api, "10.1.0.0/16", scope)
    with refused("409 AddressScopePrefixConflict"):
        api.update("subnetpool", outsider, address_scope_id=scope["id"])
    with refused("409 AddressScopePrefixConflict"):
        api.update("subnetpool", second, prefixes=["10.0.0.0/15"])
    with refused("400 IllegalSubnetPoolIpVersion"):
        pool(api, "fd00::/48", scope)
    with refused("404 AddressScopeNotFound"):
        pool(api, "10.2.0.0/16", first)
    with refused("400 AddressScopeUpdateError"):
        api.update("address_scope", scope, shared=False)
    with refused("409 AddressScopeInUse"):
        api.remove("address_scope", scope)


def test_a_network_is_in_one_scope(api):
    scope, network = api.create("address_scope", ip_version=4), api.create("network")
    first, second = pool(api, "10.0.0.0/16", scope), pool(api, "10.1.0.0/16", scope)
    api.subnet("10.0.0.0/24", network, subnetpool_id=first["id"])
    api.subnet("10.1.0.0/24", network, subnetpool_id=second["id"])

    shown = api.show("network", network)
    assert (shown["ipv4_address_scope"], shown["ipv6_address_scope"]) == (scope["id"], None)
    with refused("400 NetworkSubnetPoolAffinityError"):
        api.subnet("10.2.0.0/24", network)
    with refused("400 NetworkAddressScopeAffinityError"):
        api.subnet("10.2.0.0/24", network, subnetpool_id=pool(api, "10.2.0.0/16")["id"])
    with refused("400 NetworkAddressScopeAffinityError"):
        api.update("subnetpool", second, address_scope_id=None)


def test_a_pool_in_anothers_scope_is_an_admins_to_change(login):
    admin, red = login("ops", "admin"), login("red")
    own = pool(red, "10.0.0.0/16", red.create("address_scope", ip_version=4))
    shared = admin.create("address_scope", ip_version=4, shared=True)
    red.update("subnetpool", own, address_scope_id=shared["id"])
    wider = {"prefixes": ["10.0.0.0/8"]}

    with refused("400 IllegalSubnetPoolUpdate"):
        red.update("subnetpool", own, **wider)
    with refused("400 IllegalSubnetPoolUpdate"):
        red.call("PUT", f"/v2.0/subnetpools/{own['id']}/add_prefixes", wider)
    assert admin.update("subnetpool", own, **wider)["prefixes"] == ["10.0.0.0/8"]
