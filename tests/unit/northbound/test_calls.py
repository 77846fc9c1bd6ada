"""What gRPC has of its own: masks, pages, status codes, reflection and health."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from controller.api.grpc.messages import masked, plain
from controller.api.rest.call import MAX_BODY_BYTES
from controller.model.placement import Lease
from controller.model.port import Port
from tests.support.manual import block, editions


@contextmanager
def refused(code, pattern=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield caught
    assert caught.value.code().name == code and re.search(pattern, caught.value.details()), caught.value


def test_a_path_that_a_mask_repeats_costs_once():
    assert len(masked(Port, ["name"] * 1000)) == 1


def test_masks_say_what_is_read_changed_cleared_and_left_empty(rpc):
    network = rpc("NetworkService.Create", network={"name": "red", "description": "kept"})
    renamed = {"name": "blue", "description": "not in the mask"}
    network = rpc(
        "NetworkService.Update", id=network.id, network=renamed, update_mask=["name", "admin_state_up"]
    )
    assert (network.name, network.description, network.admin_state_up) == ("blue", "kept", False)
    assert rpc("NetworkService.Update", id=network.id, network={"mtu": 1400}).name == "blue"
    assert plain(rpc("NetworkService.Get", id=network.id, read_mask=["mtu"])) == {"mtu": 1400}

    body = {"network_id": network.id, "ip_version": 4, "dns_nameservers": ["192.0.2.53"]}
    routed = rpc("SubnetService.Create", subnet=body | {"cidr": "10.0.0.0/24"})
    isolated = rpc("SubnetService.Create", subnet=body | {"cidr": "10.0.1.0/24"}, empty_mask=["gateway_ip"])
    assert (routed.gateway_ip, isolated.HasField("gateway_ip")) == ("10.0.0.1", False)
    cleared = rpc("SubnetService.Update", id=routed.id, update_mask=["gateway_ip", "dns_nameservers"])
    assert (cleared.HasField("gateway_ip"), cleared.dns_nameservers) == (False, [])
    assert len(rpc("PortService.Create", port={"network_id": network.id}).fixed_ips) == 1
    assert not rpc("PortService.Create", port={"network_id": network.id}, empty_mask=["fixed_ips"]).fixed_ips


def test_a_list_is_filtered_sorted_and_paged(rpc):
    rpc("NetworkService.BatchCreate", networks=[{"name": name, "tags": ["paged"]} for name in "cadbe"])
    rpc("NetworkService.Create", network={"name": "untagged"})
    filters = [{"name": "tags", "values": ["paged"]}, {"name": "router_external", "values": ["false"]}]
    query = {"filters": filters, "order_by": "name DESC, id", "read_mask": ["name"]}
    pages, token = [], ""
    while token or not pages:
        reply = rpc("NetworkService.List", **query, page_size=2, page_token=token)
        pages.append("".join(network.name for network in reply.networks))
        token = reply.next_page_token
    assert pages == ["ed", "cb", "a"]
    assert len(rpc("NetworkService.List", **query).networks) == 5


def test_a_pools_prefix_lengths_are_numbers(rpc):
    pool = rpc("SubnetPoolService.Create", subnetpool={"name": "p", "prefixes": ["10.0.0.0/8"]})
    assert (pool.min_prefixlen, pool.max_prefixlen) == (8, 32)


def test_tags_and_actions(rpc):
    group = rpc("AddressGroupService.Create", address_group={"tags": ["a"]})
    assert rpc("AddressGroupService.AddTags", id=group.id, tags=["b", "c"]).tags == ["a", "b", "c"]
    assert rpc("AddressGroupService.RemoveTags", id=group.id, tags=["a", "c"]).tags == ["b"]
    assert rpc("AddressGroupService.SetTags", id=group.id, tags=["z"]).tags == ["z"]
    reply = rpc("AddressGroupService.AddAddresses", id=group.id, body={"addresses": ["10.0.0.0/24"]})
    assert (reply.address_group.addresses, reply.address_group.tags) == (["10.0.0.0/24"], ["z"])


def test_a_load_balancer_is_made_whole_from_typed_parts_and_deleted_by_cascade(rpc):
    network = rpc("NetworkService.Create", network={})
    subnet = rpc(
        "SubnetService.Create", subnet={"network_id": network.id, "ip_version": 4, "cidr": "10.0.0.0/24"}
    )
    pool = {
        "protocol": "TCP",
        "lb_algorithm": "ROUND_ROBIN",
        "members": [{"address": "10.0.0.9", "protocol_port": 80}],
    }
    listener = {"protocol": "TCP", "protocol_port": 80, "default_pool": pool}
    balancer = rpc(
        "LoadBalancerService.Create", loadbalancer={"vip_subnet_id": subnet.id, "listeners": [listener]}
    )
    [member] = rpc("MemberService.List", pool_id=balancer.pools[0].id).members
    assert member.address == "10.0.0.9"

    with refused("INVALID_ARGUMENT", "the body"):
        rpc("PoolService.Members", id=member.pool_id)
    rpc("PoolService.Members", id=member.pool_id, body={"members": []})
    assert not rpc("MemberService.List", pool_id=member.pool_id).members
    with refused("INVALID_ARGUMENT", "cascade"):
        rpc("LoadBalancerService.Delete", id=balancer.id)
    rpc("LoadBalancerService.Delete", id=balancer.id, cascade=True)
    assert not rpc("PoolService.List").pools


def test_each_refusal_has_its_code_and_writes_nothing(rpc):
    network = rpc("NetworkService.Create", network={})
    rpc("SubnetService.Create", subnet={"network_id": network.id, "ip_version": 4, "cidr": "10.0.0.0/30"})
    on_it = {"network_id": network.id}
    port = rpc("PortService.Create", port=on_it)
    for code, pattern, method, request in [
        (
            "INVALID_ARGUMENT",
            "mac_address",
            "BatchCreate",
            {"ports": [on_it, on_it | {"mac_address": "é" * 999}]},
        ),
        ("INVALID_ARGUMENT", "from 1 to", "BatchCreate", {}),
        ("INVALID_ARGUMENT", "network_id", "Create", {}),
        ("INVALID_ARGUMENT", "read-only", "Update", {"id": port.id, "update_mask": ["status"]}),
        (
            "INVALID_ARGUMENT",
            "whole fields",
            "Update",
            {"id": port.id, "update_mask": ["fixed_ips.subnet_id"]},
        ),
        ("INVALID_ARGUMENT", "NUL", "Get", {"id": "\0"}),
        ("INVALID_ARGUMENT", "order_by", "List", {"order_by": "name upward"}),
        ("INVALID_ARGUMENT", "one value", "List", {"filters": [{"name": "changed_since"}]}),
        ("NOT_FOUND", "Port 😀", "Get", {"id": "😀" * 9000}),
        ("ALREADY_EXISTS", "MAC", "Create", {"port": on_it | {"mac_address": port.mac_address}}),
        ("RESOURCE_EXHAUSTED", "address", "Create", {"port": on_it}),
        ("RESOURCE_EXHAUSTED", "larger than max", "Get", {"id": "x" * MAX_BODY_BYTES}),
        ("ABORTED", "revision_number", "Delete", {"id": port.id, "revision_number": 0}),
    ]:
        with refused(code, pattern):
            rpc(f"PortService.{method}", **request)
    with refused("FAILED_PRECONDITION") as caught:
        rpc("NetworkService.Delete", id=network.id)
    assert dict(caught.value.trailing_metadata())["neutron-error-type"] == "NetworkInUse"
    assert list(rpc("PortService.List").ports) == [port]
    rpc("PortService.Delete", id=port.id, revision_number=port.revision_number)
    assert not rpc("PortService.List").ports


def test_a_node_that_may_hold_flows_is_deleted_only_by_force(guarded):
    rpc = guarded.grpc("ops", "admin").rpc
    node = rpc("NodeService.Create", node={"name": "far", "ovsdb": "unix:/far", "tunnel_ip": "192.0.2.77"})
    lease = Lease(id="far", node_id=node.id, pool="vlan", owner="gone", number=1, active=False)
    with guarded.store.writing() as tx:
        tx.replace({(Lease, lease.id): lease})

    with pytest.raises(grpc.RpcError, match="far does not answer"):
        rpc("NodeService.Delete", id=node.id)
    rpc("NodeService.Delete", id=node.id, force=True)

    with refused("NOT_FOUND"):
        rpc("NodeService.Get", id=node.id)


def test_reflection_and_health_need_no_token(guarded):
    described = ProtoReflectionDescriptorDatabase(guarded.channel)
    assert {"baryon.v1.PortService", "baryon.v1.WatchService"} < set(described.get_services())
    create = DescriptorPool(described).FindServiceByName("baryon.v1.PortService").methods_by_name["Create"]
    assert "binding_host_id" in create.output_type.fields_by_name

    health, ask = health_pb2_grpc.HealthStub(guarded.channel), health_pb2.HealthCheckRequest
    serving = health_pb2.HealthCheckResponse(status="SERVING")
    assert health.Check(ask()) == next(health.Watch(ask(service="baryon.v1.PortService"))) == serving
    assert health.List(health_pb2.HealthListRequest()).statuses["baryon.v1.WatchService"] == serving
    with refused("NOT_FOUND"):
        health.Check(ask(service="absent"))


@pytest.mark.parametrize(
    "example", editions("reference/grpc.md", lambda page: (block("python")(page), block("text")(page)))
)
def test_the_example_in_the_docs(guarded, project, example):
    program, printed = example
    program = program.replace("127.0.0.1:9697", guarded.server.flags["grpc"])
    variables = os.environ | {"BARYON_TOKEN": guarded.token(project, "member"), "no_proxy": "127.0.0.1"}
    assert (
        subprocess.check_output([sys.executable, "-c", program], env=variables, text=True, timeout=60)
        == printed
    )
