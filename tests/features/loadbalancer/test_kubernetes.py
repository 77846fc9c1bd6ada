"""A Service's life, as the cloud controller asks for it. Packets check each step."""

from controller.lab.waiting import wait_until
from tests.features.loadbalancer.kubernetes import CloudController, Service
from tests.features.loadbalancer.support import TCP, UDP, Echo, ask, tally
from tests.support.balancing import Web

NODE_PORT, OTHER_NODE_PORT, HEALTH_PORT = 30053, 30080, 32001


def test_a_service_from_its_creation_to_its_deletion(cloud):
    public, network = cloud.public(), cloud.network("10.0.0.0/24", project_id=cloud.open_group["project_id"])
    cloud.router(network, gateway=public)
    nodes = {name: cloud.guest(network, on=host) for name, host in (("a", "hv2"), ("b", "hv3"))}
    for name, guest in nodes.items():
        Echo(cloud, guest, name, NODE_PORT)
    kubernetes = CloudController(cloud.api, nodes["a"].port["fixed_ips"][0]["subnet_id"], public.id)
    dns = Service("dns", [("TCP", 53, NODE_PORT), ("UDP", 53, NODE_PORT)])
    outside = cloud.outside
    outside.add_address("203.0.113.2/24")
    cloud.cleanup.callback(outside.run, "ip", "address", "delete", "203.0.113.2/24", "dev", "eth0")

    def ensure(service, *names):
        kubernetes.nodes = {name: nodes[name].ip for name in names}
        address = kubernetes.ensure(service)
        cloud.converge()
        return address

    def serving():
        """By TCP, and by UDP."""
        return [set(tally(outside, kind, address, 53, 32)) for kind in (TCP, UDP)]

    address = ensure(dns, "a")
    assert outside.pings(address)
    assert serving() == [{"a"}] * 2
    assert ask(outside, UDP, address, 53) == ("a", outside.ip)

    dns.source_ranges = (f"{outside.ip}/32",)
    assert ensure(dns, "a") == address
    for kind in (TCP, UDP):
        answers = [ask(outside, kind, address, 53, source=each)[0] for each in (outside.ip, "203.0.113.2")]
        assert answers == ["a", None]

    ensure(dns, "a", "b")
    assert serving() == [{"a", "b"}] * 2

    # Only `b` has one of the Service's pods.
    proxies = {name: Web(cloud, guest, name, HEALTH_PORT) for name, guest in nodes.items()}
    proxies["a"].health = 503
    dns.monitored, dns.health_check_node_port = True, HEALTH_PORT
    ensure(dns, "a", "b")
    wait_until(lambda: serving() == [{"b"}] * 2, "the Local policy to hold")

    dns.health_check_node_port = 0
    for proxy in proxies.values():
        proxy.stop()
    ensure(dns, "a", "b")
    wait_until(lambda: serving() == [{"a", "b"}] * 2, "the Cluster policy to hold")

    ensure(dns, "a")
    assert serving() == [{"a"}] * 2

    Echo(cloud, nodes["a"], "web", OTHER_NODE_PORT)
    web = Service("web", [("TCP", 80, OTHER_NODE_PORT)], balancer_id=dns.balancer_id)
    assert ensure(web, "a") == address
    assert (ask(outside, TCP, address, 80)[0], serving()) == ("web", [{"a"}] * 2)

    kubernetes.delete(dns)
    cloud.converge()
    assert (ask(outside, TCP, address, 80)[0], serving()) == ("web", [{None}] * 2)
    kubernetes.delete(web)
    cloud.converge()
    assert ask(outside, TCP, address, 80)[0] is None
    assert not cloud.api.list("loadbalancer") + cloud.api.list("floatingip")
