"""VPNs for tests, and what the tests of every resource and app need to know of them."""

from tests.support.cloud import Resource

CONNECTION = "ipsec_site_connection"
MODERN = {"auth_algorithm": "sha256", "pfs": "group19"}


def make(api, kind, **fields):
    return Resource(kind, api.create(kind, **fields))


def serve(api, router, **fields):
    return make(api, "vpnservice", router_id=router["id"], project_id=router["project_id"], **fields)


def connect(api, service, subnet_ids, peer_address, peer_cidrs, ike=(), esp=(), **fields):
    """A connection with policies and endpoint groups of its own."""
    owner = {"project_id": service["project_id"]}
    parts = {
        "ikepolicy_id": ("ikepolicy", MODERN | {"ike_version": "v2"} | dict(ike)),
        "ipsecpolicy_id": ("ipsecpolicy", MODERN | dict(esp)),
        "local_ep_group_id": ("endpoint_group", {"type": "subnet", "endpoints": subnet_ids}),
        "peer_ep_group_id": ("endpoint_group", {"type": "cidr", "endpoints": peer_cidrs}),
    }
    ids = {name: api.create(kind, **owner, **body)["id"] for name, (kind, body) in parts.items()}
    usual = {"peer_address": peer_address, "peer_id": peer_address, "psk": "open sesame"}
    return make(api, CONNECTION, vpnservice_id=service["id"], **owner, **ids, **usual | fields)


def _routed_subnets(api):
    """A router with a gateway, and the ids of its subnets by IP version."""
    interfaces = api.list("port", "device_owner=network:router_interface")
    for router in api.list("router"):
        held = [
            fixed for port in interfaces if port["device_id"] == router["id"] for fixed in port["fixed_ips"]
        ]
        if held and router["external_gateway_info"]:
            yield router, {6 if ":" in each["ip_address"] else 4: each["subnet_id"] for each in held}


def populate(api):
    router, subnets = next(_routed_subnets(api))
    connect(api, serve(api, router), [subnets[4]], "198.51.100.7", ["172.31.0.0/24"])


def furnish(rig):
    for router, subnets in _routed_subnets(rig.api):
        service = serve(rig.api, router)
        for version, subnet_id in subnets.items():
            narrow, wide = (
                ("172.31.0.0/24", "10.0.0.0/12") if version == 4 else ("fd31::/64", "2001:db8::/40")
            )
            connect(rig.api, service, [subnet_id], "198.51.100.7", [wide])
            connect(rig.api, service, [subnet_id], "198.51.100.8", [narrow], admin_state_up=False)
        if 6 in subnets:
            [port] = rig.api.list("port", f"device_id={service.id}")
            for node in ("hv1", "hv2"):
                rig.plug(port, node)


def hints(samples, kind):
    if kind == "endpoint_group":
        return {"type": "cidr", "endpoints": ["172.31.0.0/24"]}
    if kind == "vpnservice":
        router, subnet = samples.routed_subnet()
        return {"router_id": router, "subnet_id": subnet}
    return {"peer_address": "198.51.100.7", "peer_cidrs": ["172.31.0.0/24"]} if kind == CONNECTION else None


def clean(api):
    for kind in (CONNECTION, "vpnservice", "endpoint_group", "ikepolicy", "ipsecpolicy"):
        for each in api.list(kind, fields="id"):
            api.delete(kind, each["id"])
