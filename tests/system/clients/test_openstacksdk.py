import openstack
import pytest
from openstack.exceptions import ConflictException, NotFoundException, PreconditionFailedException

from controller.lab.waiting import wait_until
from tests.system.ovsdb.conftest import ovs as ovs

pytestmark = pytest.mark.filterwarnings("ignore:::openstack")  # of its own coming changes


def connect(deployment, project, role="member"):
    account = deployment.identity.account(project, role)
    settings = {name[3:].lower(): value for name, value in deployment.identity.environment(account).items()}
    connection = openstack.connect(load_yaml_config=False, load_envvars=False, **settings)
    connection.session.session.trust_env = False
    return connection.network, account.project_id


def test_the_sdk_drives_tenants_admins_and_novas_calls(deployment, ovs):
    admin, _ = connect(deployment, "ops", "admin")
    (red, red_id), (blue, blue_id) = connect(deployment, "red"), connect(deployment, "blue")
    deployment.admin.node("hv1", 1, gateway=True)
    deployment.admin.node("hv2", 2, ovsdb=ovs.ovsdb, datapath_type="dummy")
    public = admin.create_network(name="public", is_router_external=True, is_default=True)
    admin.create_subnet(network_id=public.id, ip_version=4, cidr="203.0.113.0/24")
    pool = admin.create_subnet_pool(
        name="p", prefixes=["10.0.0.0/16"], default_prefix_length=24, is_default=True
    )

    assert red.validate_auto_allocated_topology().id == "dry-run=pass"
    network = red.get_network(red.get_auto_allocated_topology().id)
    [subnet] = red.subnets(network_id=network.id)
    assert subnet.subnet_pool_id == pool.id
    group = red.create_security_group(name="web")
    red.create_security_group_rule(security_group_id=group.id, direction="ingress", protocol="icmp")
    web = {"network_id": network.id, "security_group_ids": [group.id], "device_owner": "compute:nova"}
    port, *_ = red.create_ports([web | {"name": f"web{n}"} for n in range(5)])
    assert len(list(red.ports(device_owner="compute:nova", limit=2))) == 5
    red.set_tags(port, ["prod"])
    assert [each.name for each in red.ports(tags="prod")] == ["web0"]
    with pytest.raises(PreconditionFailedException):
        red.update_port(port.id, name="late", if_revision=99)
    floating = red.create_ip(floating_network_id=public.id, port_id=port.id)
    assert floating.port_details["name"] == "web0"

    with pytest.raises(NotFoundException):
        blue.get_network(network.id)
    red.create_rbac_policy(
        object_type="network", object_id=network.id, action="access_as_shared", target_project_id=blue_id
    )
    assert blue.find_network("auto_allocated_network", is_shared=True).id == network.id

    assert admin.get_quota_default(red_id).networks == 100
    admin.update_quota(red_id, networks=1)
    assert red.get_quota(red_id, details=True).networks == {"limit": 1, "used": 1, "reserved": 0}
    with pytest.raises(ConflictException, match="Quota exceeded"):
        red.create_network()
    assert admin.get_network_ip_availability(network.id).used_ips == 6
    assert [zone.name for zone in red.availability_zones(resource="router")] == ["nova"]
    assert len(list(red.default_security_group_rules())) == 4

    admin.update_port(port.id, binding_host_id="hv1")
    wait_until(lambda: list(admin.agents(host="hv2", is_alive=True)), "hv2 to answer")
    assert admin.create_port_binding(port.id, host="hv2").vif_type == "ovs"
    assert {each.host: each.status for each in admin.port_bindings(port.id)} == {
        "hv1": "ACTIVE",
        "hv2": "INACTIVE",
    }
    admin.activate_port_binding(port.id, "hv2")
    admin.delete_port_binding(port.id, "hv1")
    assert admin.get_port(port.id).binding_host_id == "hv2"
