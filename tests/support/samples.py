"""A valid resource of any kind, made from its declaration. `_hints` has only what that cannot say."""

import dataclasses
import itertools
from contextlib import suppress
from typing import Literal, get_args, get_origin, get_type_hints

from controller.api.surface import parents, public_fields, with_models
from controller.model.declaration import KINDS, item_type, plain_type
from controller.model.errors import Malformed
from controller.services.validation import parse
from tests.support.features import REGISTRY
from tests.support.plugins import from_plugins

MODELS = {KINDS[model].singular: model for model in REGISTRY.services}
BY_COLLECTION = {KINDS[model].plural: model for model in REGISTRY.services}
_MADE_BY_ADMINS = {
    kind for policies in from_plugins("POLICIES") for kind, (_, writers) in policies.items() if not writers
}

_SCALARS = {
    bool: [True, False],
    int: [200, 7],
    float: [7.5],
    str: [
        *("sample", "10.0.0.9", "10.0.0.0/24", "fa:16:3e:00:00:09", "unix:/nowhere", "tcp"),
        "00000000-0000-4000-8000-000000000009",
    ],
}
_numbers = itertools.count(1)


def some_value(annotation, other_than=...):
    """A JSON value that the annotation accepts."""
    for value in _candidates(annotation):
        with suppress(Malformed):
            if parse(annotation, value, "sample") != other_than:
                return value
    raise LookupError(f"No sample fits {annotation}. Add one to {__name__}.")


def _candidates(annotation):
    plain = plain_type(annotation)
    yield from _literals(annotation)
    if item_type(with_models(annotation)) in KINDS:
        yield []
    elif item := item_type(annotation):
        yield [some_value(item)]
    elif dataclasses.is_dataclass(plain):
        yield least_of(plain)
        yield from (least_of(plain) | {name: some_value(hint)} for name, hint in hints_of(plain).items())
    else:
        yield from _SCALARS.get(plain, [{"sample": 1}])


def _literals(annotation):
    for each in get_args(annotation):
        yield from [each] if get_origin(annotation) is Literal else _literals(each)


def id_of(listed):
    """Neutron lists a QoS rule type without an id, and finds it by its type."""
    return listed["id"] if "id" in listed else listed["type"]


def hints_of(dataclass):
    return get_type_hints(dataclass, include_extras=True)


def least_of(dataclass):
    needed = [each.name for each in dataclasses.fields(dataclass) if each.default is dataclasses.MISSING]
    return {name: some_value(hints_of(dataclass)[name]) for name in needed}


class Samples:
    """One project's. Each sample stands on others of its own, so that it can be changed and deleted."""

    def __init__(self, project, member, admin):
        self._project, self._member, self._admin = project, member, admin

    def owner(self, model):
        for_admins = REGISTRY.services[model].admin_only or KINDS[model].singular in _MADE_BY_ADMINS
        return self._admin if for_admins else self._member

    def request(self, model):
        """The parents and the body of a valid request to create one."""
        fields = self._hints(KINDS[model].singular)
        nested = parents(REGISTRY.services[model])
        for field in public_fields(model):
            if field.api_name not in fields and (field.required or field.name in nested):
                fields[field.api_name] = (
                    self.make(BY_COLLECTION[field.references])["id"]
                    if field.references
                    else some_value(field.accepts or field.annotation)
                )
        return {name: fields.pop(name) for name in nested}, fields

    def make(self, model, **fields):
        """Where the new one is: its id, and its parents."""
        if "create" not in REGISTRY.services[model].operations:
            return {"id": self._arisen(KINDS[model].singular)}
        where, body = self.request(model)
        return where | {"id": self.owner(model).call(model, "Create", where, body | fields).ok()["id"]}

    def _arisen(self, kind):
        """The id of one that no client creates."""
        match kind:
            case "agent":
                return self.make(MODELS["node"])["id"]
            case "availability_zone":
                self.make(MODELS["node"], gateway=True)
            case "network_ip_availability":
                return self._create("network")
            case "prefix_delegation":
                delegated = {"ip_version": 6, "subnetpool_id": kind, "ipv6_ra_mode": "slaac"}
                self._create("subnet", network_id=self._create("network"), **delegated)
                return self._member.call(MODELS[kind], "List").ok()[0]["id"]
            case "quota":
                self._admin.call(MODELS[kind], "Update", {"id": self._project}, {"port": 100_000}).ok()
                return self._project
            case "auto_allocated_topology":
                self._public()
                self._member.call(MODELS[kind], "Get", {"id": self._project}).ok()
                return self._project
        self._public()
        return id_of(self._admin.call(MODELS[kind], "List").ok()[0])

    def _hints(self, kind):
        number = next(_numbers)
        match kind:
            case "subnet":
                return {"cidr": "10.0.0.0/24"}
            case "node":
                address = f"198.18.{number // 250}.{number % 250 + 1}"
                return {"name": f"hv{number}", "ovsdb": f"unix:/nowhere/{number}", "tunnel_ip": address}
            case "rbac_policy":
                return {"object_type": "network", "object_id": self._create("network")}
            case "default_security_group_rule":
                return {"protocol": "tcp", "port_range_min": number, "port_range_max": number}
            case "loadbalancer":
                return {"vip_subnet_id": self.make(MODELS["subnet"])["id"]}
            case "pool":
                return {"loadbalancer_id": self.make(MODELS["loadbalancer"])["id"]}
            case "l7policy":
                balancer = {"loadbalancer_id": self.make(MODELS["loadbalancer"])["id"], "protocol": "HTTP"}
                return {
                    "listener_id": self._create("listener", protocol_port=80, **balancer),
                    "redirect_pool_id": self._create("pool", lb_algorithm="ROUND_ROBIN", **balancer),
                    "action": "REDIRECT_TO_POOL",
                }
            case "loadbalancer_flavor" | "loadbalancer_zone":
                return {"name": f"offer{number}"}
            case "loadbalancer_flavor_profile":
                return {"flavor_data": "{}"}
            case "loadbalancer_zone_profile":
                return {"availability_zone_data": "{}"}
            case "floatingip":
                return {"floating_network_id": self._public()}
            case "port_forwarding":
                return {
                    "internal_port_id": self._routed_port("10.0.0.9"),
                    "external_port": 80,
                    "internal_port": 80,
                }
        return {
            name: value
            for hints in from_plugins("hints")
            for name, value in (hints(self, kind) or {}).items()
        }

    def _create(self, kind, by=None, **fields):
        return (by or self._member).call(MODELS[kind], "Create", body=fields).ok()["id"]

    def _public(self):
        """The cloud's one external network, which is the default one and comes with a default pool."""
        for pool in self._admin.call(MODELS["floatingip_pool"], "List").ok():
            return pool["network_id"]
        network = self._create("network", self._admin, **{"router:external": True, "is_default": True})
        self._create("subnet", self._admin, network_id=network, ip_version=4, cidr="100.64.0.0/16")
        pool = {"name": "default", "prefixes": ["10.128.0.0/9"], "default_prefixlen": 24}
        self._create("subnetpool", self._admin, **pool, is_default=True, shared=True)
        return network

    def routed_subnet(self, network=None):
        """The ids of a router with a gateway, and of its subnet."""
        network = network or self._create("network")
        subnet = self._create("subnet", network_id=network, ip_version=4, cidr="10.0.0.0/24")
        router = self._create("router", external_gateway_info={"network_id": self._public()})
        self._member.call(MODELS["router"], "AddRouterInterface", {"id": router}, {"subnet_id": subnet}).ok()
        return router, subnet

    def _routed_port(self, address):
        self.routed_subnet(network := self._create("network"))
        return self._create("port", network_id=network, fixed_ips=[{"ip_address": address}])
