"""A small client for the API's tests."""

import httpx
import pytest

from controller.lab.api import COLLECTIONS


class Client(httpx.Client):
    """A refusal raises `Refused`, whose text is "STATUS TYPE: MESSAGE"."""

    def __init__(self, timeout=60, **options):
        super().__init__(timeout=timeout, **options)

    def call(self, verb, path, body=None, **options):
        reply = self.request(verb, path, json=body, **options)
        if reply.is_error:
            error = reply.json()["NeutronError"]
            raise Refused(f"{reply.status_code} {error['type']}: {error['message']}")
        return reply.json() if reply.content else None

    def create(self, kind, **fields):
        return self.call("POST", path(kind), {kind: fields})[kind]

    def create_all(self, kind, bodies):
        return self.call("POST", path(kind), {f"{kind}s": bodies})[f"{kind}s"]

    def show(self, kind, resource):
        return self.call("GET", path(kind, resource))[kind]

    def update(self, kind, resource, **fields):
        return self.call("PUT", path(kind, resource), {kind: fields})[kind]

    def remove(self, kind, resource):
        self.call("DELETE", path(kind, resource))

    def list(self, kind, query=""):
        return self.call("GET", f"{path(kind)}?{query}")[plural(kind)]

    def names(self, kind, query=""):
        return sorted(each["name"] for each in self.list(kind, query))

    def subnet(self, cidr, network=None, **fields):
        network = network or self.create("network")
        return self.create(
            "subnet", network_id=network["id"], cidr=cidr, ip_version=6 if ":" in cidr else 4, **fields
        )

    def port(self, subnet, *wanted, **fields):
        asked = {"fixed_ips": [{"ip_address": address} for address in wanted]} if wanted else {}
        return self.create("port", network_id=subnet["network_id"], **asked, **fields)

    def public(self, cidr="203.0.113.0/24"):
        """The subnet of a new external network."""
        return self.subnet(cidr, self.create("network", **{"router:external": True}))

    def router(self, *subnets, gateway=None, **fields):
        info = gateway and {"network_id": gateway["network_id"]}
        router = self.create("router", external_gateway_info=info, **fields)
        for subnet in subnets:
            self.attach(router, subnet_id=subnet["id"])
        return router

    def attach(self, router, **interface):
        return self.call("PUT", f"{path('router', router)}/add_router_interface", interface)

    def detach(self, router, **interface):
        return self.call("PUT", f"{path('router', router)}/remove_router_interface", interface)

    def node(self, name="hv1", number=1, **fields):
        addresses = {"ovsdb": f"unix:/nowhere/{number}.sock", "tunnel_ip": f"192.0.2.{number}"}
        return self.create("node", name=name, **addresses | fields)


class Refused(Exception):
    pass


def plural(kind):
    if kind in COLLECTIONS:
        return COLLECTIONS[kind][1]
    return f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"


def path(kind, resource=None):
    collection = "/baryon/v1/nodes" if kind == "node" else f"/v2.0/{plural(kind).replace('_', '-')}"
    if kind in ("loadbalancer", "listener", "pool", "healthmonitor"):
        collection = f"/v2.0/lbaas/{kind}s"
    if kind in COLLECTIONS:
        collection = COLLECTIONS[kind][0]
    return f"{collection}/{resource['id']}" if resource else collection


def addresses(port):
    return [fixed["ip_address"] for fixed in port["fixed_ips"]]


def provider(network_type, physical_network=None, segmentation_id=None):
    fields = {
        "network_type": network_type,
        "physical_network": physical_network,
        "segmentation_id": segmentation_id,
    }
    return {f"provider:{name}": value for name, value in fields.items() if value is not None}


def refused(pattern):
    return pytest.raises(Refused, match=pattern)
