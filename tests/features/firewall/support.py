from tests.support.cloud import Resource

INTERFACE = "network:router_interface"


def allow(protocol=None, port=None, **fields):
    return {"action": "allow", "protocol": protocol, "destination_port": port} | fields


def deny(*service, **fields):
    return allow(*service, **fields) | {"action": "deny"}


def reject(*service, **fields):
    return allow(*service, **fields) | {"action": "reject"}


def in_both_families(*rules):
    return [rule | {"ip_version": version} for rule in rules for version in (4, 6)]


def interfaces(cloud, router, network=None):
    ports = cloud.api.list("port", device_id=router.id, device_owner=INTERFACE)
    return [port["id"] for port in ports if network is None or port["network_id"] == network.id]


def policy(api, rules, **fields):
    ids = [api.create("firewall_rule", **rule)["id"] for rule in rules]
    return Resource("firewall_policy", api.create("firewall_policy", firewall_rules=ids, **fields))


def firewall(cloud, ports, ingress=None, egress=None, **fields):
    """A group, whose policies are `.ingress` and `.egress`."""
    ways = {"ingress": ingress, "egress": egress}
    policies = {way: policy(cloud.api, rules, name=way) for way, rules in ways.items() if rules is not None}
    fields |= {f"{way}_firewall_policy_id": each.id for way, each in policies.items()}
    group = Resource("firewall_group", cloud.api.create("firewall_group", ports=ports, **fields))
    vars(group).update(policies)
    cloud.converge()
    return group


def furnish(rig):
    ports = rig.api.list("port")
    routers = [port["id"] for port in ports if port["device_owner"] == INTERFACE]
    guests = [port["id"] for port in ports if not port["device_owner"] and port["port_security_enabled"]]
    rules = in_both_families(
        reject("tcp", "22"), allow("udp", "1000:1999", source_port="5:10"), allow("icmp"), deny(enabled=False)
    )
    rules += [allow(source_ip_address="10.0.0.5/8", destination_ip_address="0.0.0.0/0")]
    rules += [deny("gre", ip_version=6, source_ip_address="fd00::1", destination_ip_address="2000::/3")]
    firewall(rig, routers + guests[1:], ingress=rules, egress=[])
    firewall(rig, guests[:1], admin_state_up=False)


def clean(api):
    for group in api.list("firewall_group", fields="id"):
        api.update("firewall_group", group["id"], ports=[])
        api.delete("firewall_group", group["id"])
    for kind in ("firewall_policy", "firewall_rule"):
        for each in api.list(kind, fields="id"):
            api.delete(kind, each["id"])
