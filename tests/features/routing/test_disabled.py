"""A floating IP leads nowhere while its own port, or the port behind it, is disabled."""

from controller.lab.waiting import wait_until
from tests.support.asking import trace
from tests.support.cloud import Resource


def test_a_floating_ip_stops_with_either_of_its_ports(cloud):
    public, outside, network = cloud.public(), cloud.outside, cloud.network("10.0.0.0/24")
    router = cloud.router(network, gateway=public)
    shared = cloud.port(network, "10.0.0.99", name="shared")
    holder = cloud.guest(network, allowed_address_pairs=[{"ip_address": "10.0.0.99"}])
    holder.add_address("10.0.0.99/32")
    floating, forwarding = (
        cloud.floating_ip(public, shared),
        cloud.floating_ip(public, project_id=network["project_id"]),
    )
    own = Resource("port", cloud.api.list("port", device_id=floating.id)[0])

    for port in (own, shared):
        wait_until(lambda: outside.tcp(holder, address=floating.ip), "the floating IP to work")
        cloud.update(port, admin_state_up=False)
        assert not outside.tcp(holder, address=floating.ip), port["device_owner"]
        assert holder.tcp(outside) == router.ip
        assert cloud.status(floating) == "DOWN"
        assert trace(cloud, outside.ip, floating.ip, "tcp/80")["reason"] == "disabled"
        cloud.update(port, admin_state_up=True)

    cloud.delete(floating)
    shared.port, shared.ip = shared, "10.0.0.99"
    cloud.forward(forwarding, "tcp", 80, shared, 80)
    wait_until(lambda: outside.tcp(holder, address=forwarding.ip), "the forwarding to work")
    cloud.update(shared, admin_state_up=False)
    assert not outside.tcp(holder, address=forwarding.ip)
    assert "port shared is disabled" in trace(cloud, outside.ip, forwarding.ip, "tcp/80")["verdict"]

    # Octavia keeps the port of a VIP that works disabled.
    cloud.update(shared, device_owner="Octavia")
    assert outside.tcp(holder, address=forwarding.ip)
