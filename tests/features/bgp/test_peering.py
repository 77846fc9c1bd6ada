"""Real sessions with BIRD, and packets that follow the routes."""

import os
import signal

import pytest

from controller.lab.openvswitch import Datapath
from controller.lab.plan import MANAGEMENT
from controller.lab.sessions import await_sessions
from controller.lab.waiting import wait_until
from controller.lab.wires import add_address
from tests.features.bgp.bird import ADDRESS, ADDRESS6, SECOND_ADDRESS, Bird, session, speaker_pids
from tests.features.firewall.support import allow, firewall, interfaces
from tests.support.pair import Pair
from tests.support.routing import (
    NO_LISTENER,
    TOO_BIG,
    UPSTREAM,
    UPSTREAM6,
    add_route,
    error_for,
    send_datagram,
    translator,
)
from tests.support.shared_lab import SharedLab

# BIRD takes one session from an address.
CONTROLLER, SECOND_CONTROLLER, CONTROLLER6 = "198.18.0.11", "198.18.4.11", "2001:db8:179::11"
CLOUD_AS, LONG_AS, BIRD_AS = 64512, 4200000001, 64600
PASSWORD, WRONG_PASSWORD = "sésame; } # 'ouvre-toi'", 'open "barley";\n}\nprocess x { run /bin/false; }\\'
# The outside host is on no such link, so only a route leads there.
FLOATING = "198.51.100.0/24"


def scoped(cloud, network, scope, *cidrs, **fields):
    pool = cloud.create("subnetpool", name="pool", prefixes=list(cidrs), address_scope_id=scope.id)
    for cidr in cidrs:
        cloud.subnet(network, cidr, subnetpool_id=pool.id, **fields)
    return network


def speak(cloud, public, local_as, address, remote_as, password=None, **fields):
    speaker = cloud.create("bgp_speaker", local_as=local_as, networks=[public.id], **fields)
    return speaker, add_peer(cloud, speaker, address, remote_as, password)


def add_peer(cloud, speaker, address, remote_as, password=None):
    secret = {"auth_type": "md5", "password": password} if password else {}
    peer = cloud.create("bgp_peer", peer_ip=address, remote_as=remote_as, **secret)
    cloud.act(speaker, "add_bgp_peer", bgp_peer_id=peer.id)
    return peer


def floating(cloud, public, number, target=None):
    return cloud.floating_ip(public, target, floating_ip_address=f"198.51.100.{number}")


def log_of(cloud):
    return cloud.lab.controllers["controller1"].server.log.read_text()


def test_a_peer_routes_by_what_it_hears_and_reaches_guests_on_any_node(cloud):
    ours, theirs, ours6 = (cloud.create("address_scope", ip_version=each) for each in (4, 4, 6))
    public = cloud.network(type="flat", physnet="public", **{"router:external": True})
    scoped(cloud, public, ours, "203.0.113.0/24", FLOATING)
    scoped(cloud, public, ours6, "2001:db8:ff::/64")
    routable = scoped(cloud, scoped(cloud, cloud.network(), ours, "10.0.0.0/24"), ours6, "2001:db8:1::/64")
    private = scoped(cloud, cloud.network("2001:db8:2::/64"), theirs, "10.0.1.0/24")
    router = cloud.router(routable, private)

    def move_gateway(last):
        addresses = [{"ip_address": f"203.0.113.{last}"}, {"ip_address": f"2001:db8:ff::{last}"}]
        cloud.update(router, external_gateway_info={"network_id": public.id, "external_fixed_ips": addresses})
        router.ip, router.ip6 = (each["ip_address"] for each in addresses)

    move_gateway(20)
    gateway, outside = translator(cloud, router), cloud.outside
    web, near = cloud.guest(routable, on="hv3"), cloud.guest(private, on=gateway)
    far = cloud.guest(private, on="hv3")
    web6 = next(each["ip_address"] for each in web.port["fixed_ips"] if ":" in each["ip_address"])
    to_near, to_far, forwarded, _unused = (
        floating(cloud, public, number, target) for number, target in enumerate((near, far, None, None), 10)
    )
    cloud.forward(forwarded, "tcp", 8080, web, 80)
    controller = cloud.lab.controllers["controller1"].netns
    for address in (f"{SECOND_CONTROLLER}/22", f"{CONTROLLER6}/64"):
        controller.ip(add_address(address, MANAGEMENT))
        cloud.cleanup.callback(controller.ip, f"address delete {address} dev {MANAGEMENT}")
    bird = Bird(
        cloud,
        session("four", CONTROLLER, CLOUD_AS, BIRD_AS, password=PASSWORD),
        session("same_as", SECOND_CONTROLLER, CLOUD_AS, CLOUD_AS, local=SECOND_ADDRESS, imports="none"),
        session("six", CONTROLLER6, LONG_AS, BIRD_AS, "ipv6", ADDRESS6, PASSWORD),
    )
    assert not speaker_pids(cloud.lab)

    speaker, peer = speak(cloud, public, CLOUD_AS, ADDRESS, BIRD_AS, WRONG_PASSWORD)
    mistaken = add_peer(cloud, speaker, SECOND_ADDRESS, BIRD_AS)
    speaker6, _ = speak(cloud, public, LONG_AS, ADDRESS6, BIRD_AS, PASSWORD, ip_version=6)
    bird.wait_for({"2001:db8:1::/64": router.ip6})
    assert outside.tcp(web, address=web6) == UPSTREAM6
    assert f"BGP.as_path: {LONG_AS}" in bird.ask("show route all")
    for refusal in (
        f"{ADDRESS}: it does not answer, or its password",
        f"{SECOND_ADDRESS}: the speaker ended it (Open Message Error: bad peer AS)",
    ):
        wait_until(lambda refusal=refusal: refusal in log_of(cloud), refusal)
    assert not outside.tcp(far, address=to_far.ip)

    def all_routes(*floating_ips):
        four = dict.fromkeys(["10.0.0.0/24", *(each.ip for each in floating_ips)], router.ip)
        return four | {"2001:db8:1::/64": router.ip6}

    cloud.update(peer, password=PASSWORD)
    cloud.delete(mistaken)
    internal = add_peer(cloud, speaker, SECOND_ADDRESS, CLOUD_AS)
    bird.wait_for(all_routes(to_near, to_far, forwarded))
    assert (translator(cloud, to_near), translator(cloud, to_far)) == (gateway, "hv3")
    wire = cloud.capture_from(gateway, "public")
    assert outside.tcp(far, address=to_far.ip) == outside.tcp(near, address=to_near.ip) == UPSTREAM
    assert outside.tcp(web) == outside.tcp(web, address=forwarded.ip, dialled_port=8080) == UPSTREAM
    assert far.tcp(outside) == to_far.ip
    assert wire.wait_for(send_datagram(outside, to_far.ip))[6:12].hex(":") != outside.mac
    assert error_for(outside, to_far.ip, size=1500).kind == TOO_BIG
    assert error_for(outside, forwarded.ip).kind == NO_LISTENER
    cloud.update(far.port, security_groups=[])
    assert not outside.tcp(far, address=to_far.ip)
    add_route(cloud, outside, "10.0.1.0/24", router.ip)
    assert near.capture().never_sees(send_datagram(outside, near.ip))

    # Each peer hears the four routes, again when it asks, and none of the other's.
    wait_until(lambda: bird.updates_from("same_as") >= 4, "the internal peer's routes")
    assert bird.updates_from("same_as") == 4
    bird.ask("reload in same_as")
    wait_until(lambda: bird.updates_from("same_as") == 8, "the routes to be sent again")
    metrics = f'baryon_bgp_session_up{{peer="{ADDRESS}",speaker="{speaker.id}"}} 1.0'
    wait_until(lambda: metrics in cloud.api.http.get("/metrics").text, "the session in /metrics")

    cloud.update(to_far, port_id=None)
    cloud.act(speaker, "remove_bgp_peer", bgp_peer_id=internal.id)
    move_gateway(21)
    bird.wait_for(all_routes(to_near, forwarded))
    assert outside.tcp(near, address=to_near.ip) == UPSTREAM
    wait_until(lambda: not bird.has_session("same_as"), "the removed peer's session to end")

    cloud.delete(speaker6)
    cloud.update(speaker, advertise_floating_ip_host_routes=False)
    bird.wait_for({"10.0.0.0/24": router.ip})
    wait_until(lambda: len(speaker_pids(cloud.lab)) == 1, "the other sessions' processes to end")
    os.kill(*speaker_pids(cloud.lab), signal.SIGKILL)
    cloud.update(speaker, advertise_floating_ip_host_routes=True, advertise_tenant_networks=False)
    bird.wait_for({to_near.ip: router.ip, forwarded.ip: router.ip})

    cloud.delete(peer)
    bird.wait_for({})
    wait_until(lambda: not speaker_pids(cloud.lab), "the last session's process to end")
    assert "sésame" not in log_of(cloud) and "barley" not in log_of(cloud)


@pytest.fixture
def pair(root, tmp_path, monkeypatch):
    monkeypatch.setenv("BARYON_BGP_SILENCE_SECONDS", "4")
    with SharedLab(tmp_path, Datapath.NETDEV, controllers=2) as shared, shared.lend() as cloud:
        pair = Pair(cloud)
        yield pair
        pair.restore()


def test_a_peer_keeps_its_routes_through_every_fault_and_a_firewall_judges_what_they_bring(pair):
    cloud, lab = pair.cloud, pair.lab
    public, network = cloud.public("203.0.113.0/24", FLOATING), cloud.network("10.0.0.0/24")
    router = cloud.router(network)
    gateway = {"network_id": public.id, "external_fixed_ips": [{"ip_address": "203.0.113.20"}]}
    cloud.update(router, external_gateway_info=gateway)
    web, outside = cloud.guest(network, on="hv3"), cloud.outside
    to_web = floating(cloud, public, 10, web)
    firewall(cloud, interfaces(cloud, router), ingress=[allow("tcp", "80")], egress=[allow()])
    bird = Bird(
        cloud, *(session(name, each.address.ip, CLOUD_AS, BIRD_AS) for name, each in lab.controllers.items())
    )
    speak(cloud, public, CLOUD_AS, ADDRESS, BIRD_AS)

    def is_served():
        assert outside.tcp(web, address=to_web.ip) == UPSTREAM
        assert not outside.tcp(web, address=to_web.ip, port=22)

    def alone_speaks(name):
        [other] = lab.controllers.keys() - {name}
        wait_until(lambda: bird.has_session(name) and not bird.has_session(other), f"{name} alone to speak")
        bird.wait_for({to_web.ip: "203.0.113.20"})
        wait_until(lambda: bird.heard(name), "its routes")
        assert (len(speaker_pids(lab, name)), speaker_pids(lab, other)) == (1, [])
        assert outside.tcp(web, address=to_web.ip) == UPSTREAM

    first, second = pair.leader, pair.standby
    alone_speaks(first)
    with pair.handover():
        alone_speaks(second)
    pair.settle()
    with pair.leader_frozen():
        alone_speaks(first)
    pair.settle()

    # These signals reach a controller alone, and not what it has started.
    with pair.leader_killed():
        alone_speaks(second)
        assert bird.heard(first)
        lab.controllers[second].server.signal_server(signal.SIGKILL)
        wait_until(lambda: not speaker_pids(lab, second), "the speaker to die with its controller")
        wait_until(lambda: not bird.has_session(second), "its session to end")
        is_served()
        lab.start(second)
        alone_speaks(second)
    pair.settle()

    await_sessions(lab.nodes.values(), peers=2)
    cloud.kill(translator(cloud, to_web))
    wait_until(lambda: outside.tcp(web, address=to_web.ip), "the other gateway to take over")
    is_served()
    assert bird.withdrawals() == 0

    bird.ask(f"disable {first}")  # or it would hold that controller's route until the restart time is over
    cloud.api.update("floatingip", to_web.id, port_id=None)
    bird.wait_for({})
    assert bird.withdrawals() == 1
