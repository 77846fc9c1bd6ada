"""The debugging routes, without the cost of starting a command."""

from controller.lab.waiting import wait_until


def ask(cloud, route, **query):
    return cloud.api.call("GET", f"/baryon/v1/{route}", **query)


def trace(cloud, source, target, traffic="icmp", **more):
    return ask(cloud, "trace", **{"from": source, "to": target, "traffic": traffic}, **more)


def mistakes(cloud):
    return ask(cloud, "overview")["mistakes"]


def shrink(cloud, node, wire, mtu):
    """Lower the MTU of a node's interface until the test ends, and wait for the controller to know."""

    def set_mtu(value):
        cloud.node(node).netns.ip(f"link set dev {wire} mtu {value}")
        said = f"the interface {wire} of {node} has"
        wait_until(lambda: any(said in line for line in mistakes(cloud)) == (value == mtu), "the new MTU")

    cloud.cleanup.callback(set_mtu, 1500)
    set_mtu(mtu)
