"""A port's life: its status, being disabled, and moving."""

from controller.lab.waiting import wait_until


def test_a_disabled_port_neither_sends_nor_receives(cloud):
    network = cloud.network("10.0.0.0/24")
    web, near, far = (cloud.guest(network, on=node) for node in ("hv1", "hv1", "hv2"))
    assert far.pings(web.ip)
    at_web, at_near = web.capture(), near.capture()

    cloud.update(web.port, admin_state_up=False)

    from_web = web.send_to(near), web.broadcast()
    to_web = far.send_to(web), near.send_to(web), far.broadcast()
    at_near.wait_for(to_web[-1])
    assert at_web.never_sees(lambda frame: any(mark in frame for mark in to_web))
    assert not any(at_near.matching(mark) for mark in from_web)
    assert cloud.status(web.port) == "DOWN"

    cloud.update(web.port, admin_state_up=True)

    assert far.pings(web.ip)
    assert cloud.status(web.port) == "ACTIVE"


def test_a_disabled_network_carries_nothing(cloud):
    network, other = cloud.network("10.0.0.0/24"), cloud.network("10.0.0.0/24")
    web, near, far = (cloud.guest(network, on=node) for node in ("hv1", "hv1", "hv2"))
    other_web, other_db = cloud.guest(other, on="hv1"), cloud.guest(other, on="hv2")
    assert web.pings(near.ip)
    assert web.pings(far.ip)

    cloud.update(network, admin_state_up=False)

    assert not web.pings(near.ip)
    assert not web.pings(far.ip)
    assert other_web.pings(other_db.ip)
    assert cloud.status(web.port) == "DOWN"

    cloud.update(network, admin_state_up=True)

    assert web.pings(far.ip)
    assert cloud.status(web.port) == "ACTIVE"


def test_a_port_is_active_exactly_while_it_is_plugged_where_it_is_bound(cloud):
    network = cloud.network("10.0.0.0/24")
    peer, port = cloud.guest(network, on="hv2"), cloud.port(network, on="hv1")
    cloud.converge()
    assert cloud.status(port) == "DOWN"

    guest = cloud.attach(port, on="hv1")
    wait_until(lambda: cloud.status(port) == "ACTIVE", "the port to be ACTIVE")
    assert guest.pings(peer.ip)

    cloud.unplug(guest)
    assert cloud.status(port) == "DOWN"
    assert cloud.status(peer.port) == "ACTIVE"


def test_an_unbound_port_goes_live_on_the_node_that_plugs_it(cloud):
    network = cloud.network("10.0.0.0/24")
    peer, guest = cloud.guest(network, on="hv1"), cloud.attach(cloud.port(network), on="hv3")
    cloud.converge()

    assert cloud.status(guest.port) == "ACTIVE"
    assert peer.pings(guest.ip)


def test_a_port_moves_to_another_node(cloud):
    network = cloud.network("10.0.0.0/24")
    client, old = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")
    assert client.tcp(old)

    new = cloud.plug(old.port, on="hv3")
    cloud.converge()

    assert client.tcp(new)
    assert not old.pings(client.ip)
    cloud.unplug(old)
    assert cloud.status(new.port) == "ACTIVE"
    assert new.pings(client.ip)


def test_ports_that_reach_a_new_node_together_get_the_whole_network(cloud):
    network = cloud.network("10.0.0.0/24")
    settled = [cloud.guest(network, on=node) for node in ("hv1", "hv2")]
    ports = cloud.ports(network, 4, on="hv3")

    cloud.freeze("controller1")
    newcomers = [cloud.attach(port, on="hv3") for port in ports]
    cloud.thaw("controller1")

    captures = {guest: guest.capture() for guest in settled + newcomers}
    for sender in captures:
        mark = sender.broadcast()
        for guest, seen in captures.items():
            seen.wait_for(mark)
            assert guest is sender or sender.pings(guest.ip)
