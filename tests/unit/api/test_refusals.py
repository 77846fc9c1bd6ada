"""A refusal says enough to act on."""

import pytest

from controller.model.errors import Conflict
from controller.model.port import Port
from controller.model.rbac_policy import RbacPolicy
from controller.model.security_group import SecurityGroup
from tests.support.client import provider, refused
from tests.support.databases import on_both_databases


def test_a_route_that_baryon_lacks_says_so(api):
    with refused("404 HTTPNotFound: Baryon does not offer /v2.0/segments, or the plugin .* /v2.0/extensions"):
        api.call("GET", "/v2.0/segments")
    with refused("405 HTTPMethodNotAllowed: Baryon does not offer DELETE on /v2.0/networks"):
        api.call("DELETE", "/v2.0/networks")


@on_both_databases
def test_a_physical_network_in_the_wrong_case_is_told_the_right_one(api):
    def mapping(name):
        return [{"physical_network": name, "bridge": "br-ex"}]

    node = api.node("hv1", 1, bridge_mappings=mapping("PUBLIC"))
    api.update("node", node, bridge_mappings=mapping("public"))
    api.create("network", **provider("flat", "later"))

    with refused("400 .*'Public' differs only in letter case from the physical network 'public'"):
        api.create("network", **provider("flat", "Public"))
    for name in "Public", "LATER":
        with refused(
            f"400 .*'{name}' differs only in letter case from the physical network '{name.lower()}'"
        ):
            api.node("hv2", 2, bridge_mappings=mapping(name))
    api.create("network", **provider("flat", "public"))
    api.node("hv2", 2, bridge_mappings=mapping("later"))


@on_both_databases
def test_what_is_in_the_way_is_named(api):
    subnet = api.subnet("10.0.0.0/24", api.create("network", name="front"))
    group = api.create("security_group", name="webs")
    port = api.port(subnet, name="web\n", security_groups=[group["id"]])
    router = api.router(subnet)
    web = rf"{port['id']} \('web\\n'\)"

    with refused(rf"409 SecurityGroupInUse: .*{group['id']} \('webs'\).* {web}"):
        api.remove("security_group", group)
    with refused(r"409 RouterInUse: .* \(network:router_interface at 10.0.0.1\)"):
        api.remove("router", router)
    api.detach(router, subnet_id=subnet["id"])
    with refused(rf"409 SubnetInUse: .* \(10.0.0.0/24\).* {web}"):
        api.remove("subnet", subnet)


def test_another_projects_blocker_keeps_its_name_to_itself(users):
    admin, red, blue = users
    group = red.create(SecurityGroup, name="reds")
    share = {"object_type": "security_group", "action": "access_as_shared", "target_tenant": "blue"}
    red.create(RbacPolicy, object_id=group, **share)
    blue.create(Port, network_id=blue.network()[0], name="secret", security_groups=[group])

    for user, named in (admin, True), (red, False):
        with pytest.raises(Conflict) as refusal:
            user[SecurityGroup].delete(group)
        assert "'reds'" in refusal.value.message
        assert ("secret" in refusal.value.message or "10.0.0." in refusal.value.message) is named
