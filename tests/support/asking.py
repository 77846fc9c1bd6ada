"""The debugging routes, without the cost of starting a command."""


def ask(cloud, route, **query):
    return cloud.api.call("GET", f"/baryon/v1/{route}", **query)


def trace(cloud, source, target, traffic="icmp", **more):
    return ask(cloud, "trace", **{"from": source, "to": target, "traffic": traffic}, **more)
