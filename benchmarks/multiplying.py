"""Fills a store with copies of a node and of its first tenants, far faster than the API would make them."""

import re
import uuid
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from ipaddress import IPv4Address
from itertools import count
from typing import Any

import orjson

from benchmarks.tenants import TENANT_SIZES, Tenant, subnet
from benchmarks.workload import Cloud
from controller.model.floatingip import FloatingIp
from controller.model.network import Network
from controller.model.node import Node
from controller.model.placement import NodeHealth
from controller.model.port import Port
from controller.model.resource import Resource
from controller.model.router import Router
from controller.model.security_group import SecurityGroup, SecurityGroupRule
from controller.model.subnet import Subnet
from controller.store.codec import decoder
from controller.store.store import Store

_IN_ORDER = (SecurityGroup, SecurityGroupRule, Network, Subnet, Port, Router, FloatingIp)
_NETWORKS = 2 * len(TENANT_SIZES)
# More than the first tenants' routers and floating IPs take.
_PUBLIC_ADDRESSES = 64
_NAMES = re.compile(
    r"(?P<id>[0-9a-f]{8}-[0-9a-f-]{27})|(?P<mac>fa:16:3e:[0-9a-f:]{8})|tenant(?P<tenant>\d+)"
    r'|(?<=")10\.0\.(?P<subnet>\d+)(?=\.)|(?<=")(?P<public>100\.64\.0\.\d+)'
)
_macs = (f"fa:16:3f:{number.to_bytes(3).hex(':')}" for number in count())


def multiply_node(store: Store, original_id: str, copies: Mapping[str, Mapping[str, Any]]) -> None:
    """`copies` are by id, as the API takes them."""
    with store.writing() as transaction:
        [node], [health] = (
            transaction.find(Node, id=original_id),
            transaction.find(NodeHealth, id=original_id),
        )
        own = {
            id_: {key: each[key] for key in ("name", "ovsdb", "tunnel_ip")} for id_, each in copies.items()
        }
        transaction.insert(
            [replace(node, id=id_, lower_name=each["name"], **each) for id_, each in own.items()]
        )
        transaction.replace({(NodeHealth, id_): replace(health, id=id_) for id_ in copies})


def multiply_tenants(
    store: Store, cloud: Cloud, tenants: Sequence[Tenant], hosts: Sequence[str], shims: Sequence[str]
) -> None:
    """The cloud has the first round of `tenants`, and no controller is running."""
    known = [list(cloud.networks), list(cloud.groups.values()), list(cloud.ports)]
    originals = _of_tenants(store.snapshot().records.values())
    ids = {each.id for records in originals.values() for each in records}
    for number in range(1, len(tenants) // len(TENANT_SIZES)):
        copy = _Copy(number, ids)
        networks, groups, ports = copy.of(known)
        own = tenants[number * len(TENANT_SIZES) :][: len(TENANT_SIZES)]
        places = (hosts[place] for tenant in own for some in tenant.networks.values() for place in some)
        bound = {port["id"]: host for port, host in zip(ports, places, strict=True)}
        with store.writing() as transaction:
            for model, records in originals.items():
                rows = [_adapted(model, row, number, bound, shims) for row in copy.of(records)]
                transaction.insert(list(map(decoder(model), rows)))
        cloud.networks.extend(networks)
        cloud.groups.update({each["project_id"]: each for each in groups})
        cloud.ports.extend(each | {"binding:host_id": bound[each["id"]]} for each in ports)


def _of_tenants(records: Collection[Any]) -> dict[type[Resource], list[Any]]:
    """A router's outer ports have no project."""
    owned = {each.id for each in records if getattr(each, "project_id", "").startswith("tenant")}
    theirs = [each for each in records if each.id in owned or getattr(each, "device_id", "") in owned]
    return {model: [each for each in theirs if type(each) is model] for model in _IN_ORDER}


def _adapted(
    model: type[Resource], row: dict[str, Any], number: int, bound: dict[str, str], shims: Sequence[str]
) -> dict[str, Any]:
    if model is Network:
        old, row["segmentation_id"] = row["segmentation_id"], row["segmentation_id"] + number * _NETWORKS
        row["segment_key"] = row["segment_key"].replace(str(old), str(row["segmentation_id"]))
    elif model is Port:
        del row["status"]
        if row["id"] in bound:
            row["host_id"] = bound[row["id"]]
        elif row["host_id"]:
            row["host_id"] = shims[(shims.index(row["host_id"]) + number) % len(shims)]
    return row


class _Copy:
    def __init__(self, number: int, ids: set[str]) -> None:
        self._number = number
        self._ids = {each: str(uuid.uuid4()) for each in ids}
        self._macs = defaultdict[str, str](lambda: next(_macs))

    def of(self, original: object) -> Any:
        """As JSON, with names and addresses of its own."""
        return orjson.loads(_NAMES.sub(self._renamed, orjson.dumps(original).decode()))

    def _renamed(self, found: re.Match[str]) -> str:
        match found.lastgroup:
            case "id":
                return self._ids.get(found[0], found[0])
            case "mac":
                return self._macs[found[0]]
            case "tenant":
                return f"tenant{int(found['tenant']) + self._number * len(TENANT_SIZES)}"
            case "subnet":
                return subnet(int(found["subnet"]) + self._number * _NETWORKS).removesuffix(".0/24")
        return str(IPv4Address(found[0]) + self._number * _PUBLIC_ADDRESSES)
