"""These run inside a stack, on its host `mgmt`: `./run openstack --test` starts them there."""

import re
import uuid
from contextlib import ExitStack, contextmanager

import pytest

from stack.cloud import Cloud, connect
from stack.layout import password

pytest.register_assert_rewrite("tests.system.openstack.instances")
from tests.system.openstack.instances import ECHO, GROUP, WEB, Instance, nova  # noqa: E402


@pytest.fixture(scope="session")
def cloud():
    return Cloud()


@contextmanager
def new_member(cloud):
    """Of a project of its own, so that what a user has made in the stack is neither used nor deleted."""
    identity, name = cloud.admin.identity, f"test-{uuid.uuid4().hex[:8]}"
    project = identity.create_project(name=name)
    user = identity.create_user(name=name, password=password())
    identity.assign_project_role_to_user(project, user, identity.find_role("member"))
    member = connect(name)
    api = member.network
    group = api.create_security_group(name=GROUP)
    allow = {"security_group_id": group.id, "direction": "ingress"}
    api.create_security_group_rule(**allow, protocol="icmp")
    for port in (ECHO, WEB):
        api.create_security_group_rule(**allow, protocol="tcp", port_range_min=port, port_range_max=port)
    yield member
    for group in list(cloud.admin.network.security_groups(project_id=project.id)):
        cloud.admin.network.delete_security_group(group)
    identity.delete_user(user)
    identity.delete_project(project)


@pytest.fixture(scope="session")
def member(cloud):
    with new_member(cloud) as member:
        yield member


@pytest.fixture
def newcomer(cloud, cleanup):
    return cleanup.enter_context(new_member(cloud))


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def lasting(member):
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def group(member):
    return member.network.find_security_group(GROUP)


@pytest.fixture(scope="session")
def front(member, lasting):
    """A network behind a router."""
    api = member.network
    network = api.create_network(name="front")
    lasting.callback(api.delete_network, network)
    subnet = api.create_subnet(name="front", network_id=network.id, ip_version=4, cidr="10.0.0.0/24")
    router = api.create_router(
        name="edge", external_gateway_info={"network_id": api.find_network("public").id}
    )
    lasting.callback(api.delete_router, router)
    api.add_interface_to_router(router, subnet=subnet.id)
    lasting.callback(api.remove_interface_from_router, router, subnet=subnet.id)
    return network


@pytest.fixture(scope="session")
def apart(member, lasting):
    """Scheduler hints that start an instance away from `peer`, and let it move there."""
    body = {"server_group": {"name": "apart", "policy": "soft-anti-affinity"}}
    group = nova(member, "POST", "/os-server-groups", body)["server_group"]["id"]
    lasting.callback(member.compute.delete_server_group, group)
    return {"group": group}


@pytest.fixture(scope="session")
def create(cloud, member, front, apart):
    """Ask for an instance that lasts until `stack` is closed."""

    def create(stack, name, **fields):
        usual = {"networks": [{"uuid": front.id}], "hints": apart}
        instance = Instance(cloud, member, name, **usual | fields)
        stack.callback(instance.delete)
        return instance

    return create


@pytest.fixture(scope="session")
def peer(create, lasting):
    return create(lasting, "peer").finish_booting()


@pytest.fixture
def web(create, cleanup, peer):
    """A working instance, on the node that `peer` is not on."""
    instance = create(cleanup, "web").finish_booting(peer)
    assert instance.node is not peer.node
    return instance


@pytest.fixture(autouse=True)
def quiet_logs(cloud):
    """Baryon logs no error, and Nova never gives up on an event, which some of its operations survive."""
    patterns = {(cloud.controller.processes / "baryon").log: r"^\S+ \S+ (?:ERROR|CRITICAL) .*"}
    for node in cloud.computes.values():
        patterns[(node.processes / "nova-compute").log] = r".*(?:Timeout|Timed out) waiting for .*"
    sizes = {log: log.stat().st_size for log in patterns}
    yield
    for log, pattern in patterns.items():
        assert re.findall(pattern, log.read_bytes()[sizes[log] :].decode(), re.MULTILINE) == []


def pytest_runtest_logreport(report):
    """A run is long, so say at once why a scenario failed."""
    if report.failed:
        print(f"\n{report.longreprtext}", flush=True)
