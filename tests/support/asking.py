"""The debugging routes, without the cost of starting a command."""


def ask(cloud, route, **query):
    return cloud.api.call("GET", f"/baryon/v1/{route}", **query)


def trace(cloud, source, target, traffic="icmp", **more):
    return ask(cloud, "trace", **{"from": source, "to": target, "traffic": traffic}, **more)


def mistakes(cloud):
    """Without the one that any node with a guest has before Open vSwitch 3.3."""
    return [line for line in ask(cloud, "overview")["mistakes"] if "ct-set-limits" not in line]
