"""Real HTTP through real haproxy."""

import socket
import ssl
import struct
import subprocess

import pytest

from controller.lab.waiting import wait_until
from controller.lab.web import fetch
from tests.support.balancing import QUICK_MONITOR, Balancer, Browser, Web

EVENLY = ["a"] * 3 + ["b"] * 3


@pytest.fixture
def site(cloud):
    """A load balancer with no listener yet, two web servers and a client."""
    network = cloud.network("10.0.0.0/24")
    a, b = (Web(cloud, cloud.guest(network, on=node), name) for name, node in (("a", "hv2"), ("b", "hv3")))
    return Balancer(cloud, network), a, b, cloud.guest(network, on="hv3")


def test_connections_are_shared_out_as_the_pool_says(cloud, site):
    balancer, a, b, client = site
    headers = {"X-Forwarded-For": "true", "X-Forwarded-Port": "true"}
    http = balancer.listen(80, a, b, insert_headers=headers)
    balancer.listen(81, a.as_member(weight=2), b, protocol="TCP")
    balancer.listen(82, a, b, pool={"lb_algorithm": "SOURCE_IP"})
    balancer.listen(83, a, b, protocol="TCP", pool={"lb_algorithm": "LEAST_CONNECTIONS"})

    assert balancer.answers(client) == EVENLY
    assert (a.requests["/"]["X-Forwarded-For"], a.requests["/"]["X-Forwarded-Port"]) == (client.ip, "80")
    assert balancer.answers(client, 81) == ["a"] * 4 + ["b"] * 2
    assert set(balancer.answers(client, 82)) in ({"a"}, {"b"})
    held = [Browser(client, balancer.ip, 83) for _ in range(4)]
    assert sorted(browser.get() for browser in held) == ["a", "a", "b", "b"]
    assert balancer.health() == dict.fromkeys(("balancer", "listener", "pool"), "ONLINE") | dict.fromkeys(
        "ab", "NO_MONITOR"
    )

    wait_until(lambda: balancer.stats()["total_connections"] == 22, "the connections to be counted")
    wait_until(lambda: balancer.stats()["active_connections"] == 4, "the open ones to be counted")
    balancer.set_members(http, a.as_member(weight=0), b.as_member())
    assert balancer.answers(client) == ["b"] * 6
    assert balancer.health()["a"] == "DRAINING"
    wait_until(lambda: balancer.stats()["total_connections"] == 28, "the count to go on after a reload")
    assert balancer.stats()["bytes_out"] > balancer.stats()["bytes_in"] > 0

    balancer.update("listener", http["id"], admin_state_up=False)
    assert (fetch(client.host, balancer.ip), balancer.health()["listener"]) == (None, "OFFLINE")
    assert fetch(client.host, balancer.ip, 81)
    cloud.api.call("DELETE", f"/v2/lbaas/loadbalancers/{balancer.id}", cascade=True)
    cloud.converge()
    assert fetch(client.host, balancer.ip, 81) is None


def test_a_member_that_dies_is_taken_out_and_shown_so(site):
    balancer, a, b, client = site
    listener = balancer.listen(80, a, b, monitor=QUICK_MONITOR | {"url_path": "/health?deep=$HOME"})
    assert balancer.becomes(balancer="ONLINE", a="ONLINE", b="ONLINE")

    a.health = 500
    assert balancer.becomes(balancer="DEGRADED", listener="DEGRADED", pool="DEGRADED", a="ERROR", b="ONLINE")
    assert balancer.answers(client) == ["b"] * 6
    assert "/health?deep=$HOME" in a.requests
    reasons = [each.get("status_reason") for each in balancer.tree()["listeners"][0]["pools"][0]["members"]]
    assert set(reasons) == {"its health check fails: Layer7 wrong status 500", None}

    balancer.update("listener", listener["id"], connection_limit=100)
    assert (balancer.health()["a"], balancer.answers(client)) == ("ERROR", ["b"] * 6)

    b.stop()
    assert balancer.becomes(balancer="ERROR", pool="ERROR", b="ERROR")
    a.health = 200
    b.start()
    assert balancer.becomes(balancer="ONLINE", a="ONLINE", b="ONLINE")
    assert balancer.answers(client) == EVENLY


def test_a_change_drops_no_connection_and_no_session(cloud, site):
    balancer, a, b, client = site
    c = Web(cloud, a.guest, "c", port=8080)
    tcp = balancer.listen(80, a, protocol="TCP")
    by_address = balancer.listen(81, a, b, pool={"session_persistence": {"type": "SOURCE_IP"}})
    balancer.listen(82, a, b, pool={"session_persistence": {"type": "HTTP_COOKIE"}})
    balancer.listen(83, a, b, pool={"session_persistence": {"type": "APP_COOKIE", "cookie_name": "session"}})
    stream, kept_alive = Browser(client, balancer.ip, 80), Browser(client, balancer.ip, 82)
    assert stream.get() == "a"
    assert kept_alive.get()
    # Another client first, so that ours has the member that a fresh haproxy would not start with.
    first = fetch(b.guest.host, balancer.ip, 81)
    ours = fetch(client.host, balancer.ip, 81)
    assert {first, ours} == {"a", "b"}
    sessions = {}
    for port in (82, 82, 83, 83):
        browser = Browser(client, balancer.ip, port)
        name = browser.get("/login" if port == 83 else "/")
        sessions[port, name] = browser.cookie
    assert len(sessions) == 4
    wait_until(balancer.hands_over_sessions, "haproxy to finish starting")

    balancer.set_members(tcp, b.as_member())
    balancer.set_members(by_address, a.as_member(), b.as_member(), c.as_member())

    assert (stream.get(), fetch(client.host, balancer.ip)) == ("a", "b")
    assert kept_alive.get()
    assert balancer.answers(client, 81) == [ours] * 6
    for (port, name), cookie in sessions.items():
        assert [Browser(client, balancer.ip, port).get(Cookie=cookie) for _ in range(3)] == [name] * 3


def test_the_vip_is_open_on_its_listeners_only_and_to_whom_they_allow(cloud, site):
    balancer, a, b, client = site
    balancer.listen(81, a)
    listener = balancer.listen(80, a, allowed_cidrs=[f"{client.ip}/32"])

    assert fetch(client.host, balancer.ip) == "a"
    with pytest.raises(TimeoutError):
        b.guest.socket(socket.SOCK_STREAM).connect((balancer.ip, 80))
    assert fetch(b.guest.host, balancer.ip, 81) == "a"
    for closed in (82, 1024):
        with pytest.raises(ConnectionRefusedError):
            client.socket(socket.SOCK_STREAM).connect((balancer.ip, closed))

    balancer.update("listener", listener["id"], allowed_cidrs=None)
    assert fetch(b.guest.host, balancer.ip) == "a"


def test_https_passes_through_and_is_monitored(cloud, site, tmp_path):
    balancer, a, b, client = site
    pem = tmp_path / "site.pem"
    request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=site"
    subprocess.run([*request.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    serving, trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=pem)
    serving.load_cert_chain(pem)
    trusting.check_hostname = False
    secure = Web(cloud, a.guest, "secure", port=443, tls=serving)
    monitor = QUICK_MONITOR | {"type": "HTTPS", "http_version": 1.1, "domain_name": "site.test"}
    balancer.listen(443, secure, b, protocol="HTTPS", monitor=monitor)
    unserved = a.as_member(name="unserved", protocol_port=9)
    balancer.listen(80, unserved, b.as_member(backup=True), monitor=QUICK_MONITOR | {"type": "TCP"})

    assert balancer.becomes(secure="ONLINE", b="ERROR")
    assert [Browser(client, balancer.ip, 443, trusting).get() for _ in range(2)] == ["secure"] * 2
    wait_until(lambda: fetch(client.host, balancer.ip) == "b", "the backup to take over")
    wait_until(lambda: secure.requests["/"]["Host"] == "site.test", "a check with the domain name")


def test_members_behind_a_router_serve_a_floating_ip_and_ipv6(cloud):
    front, back = cloud.network("10.0.0.0/24", "2001:db8:1::/64"), cloud.network("10.0.1.0/24")
    public = cloud.public()
    cloud.router(front, back, gateway=public)
    a, b = (Web(cloud, cloud.guest(back, on=node), name) for name, node in (("a", "hv2"), ("b", "hv3")))
    [six] = cloud.api.list("subnet", network_id=front.id, ip_version=6)
    balancer = Balancer(
        cloud, front, additional_vips=[{"subnet_id": six["id"], "ip_address": "2001:db8:1::80"}]
    )
    subnet_id = a.guest.port["fixed_ips"][0]["subnet_id"]
    allowed = ["203.0.113.1/32", "2001:db8:1::/64"]
    balancer.listen(80, a.as_member(subnet_id=subnet_id), b, allowed_cidrs=allowed)
    floating = cloud.floating_ip(public, port_id=balancer.port_id, project_id=front["project_id"])
    neighbour, outside = cloud.guest(front, on="hv3"), cloud.outside

    wait_until(lambda: fetch(outside.host, floating.ip), "the router to find the outside")
    assert balancer.answers(outside, address=floating.ip) == EVENLY
    assert balancer.answers(neighbour, address="2001:db8:1::80") == EVENLY
    assert fetch(neighbour.host, balancer.ip) is None


def test_it_outlives_the_controller_and_moves_off_a_dead_node(cloud):
    network = cloud.network("10.0.0.0/24")
    client = cloud.guest(network, on="hv3")
    balancer = Balancer(cloud, network)
    balancer.listen(80, Web(cloud, cloud.guest(network, on="hv3"), "a"), monitor=QUICK_MONITOR)
    home, browser = balancer.node, Browser(client, balancer.ip)

    cloud.kill("controller1")
    assert fetch(client.host, balancer.ip) == "a"
    cloud.start("controller1")
    assert (browser.get(), balancer.node) == ("a", home)

    cloud.kill(home)
    wait_until(lambda: balancer.node != home, "the load balancer to move")
    balancer.settle()
    assert (fetch(client.host, balancer.ip), balancer.health()["balancer"]) == ("a", "ONLINE")

    cloud.start(home)
    assert balancer.node != home
    cloud.api.call("PUT", f"/v2/lbaas/loadbalancers/{balancer.id}/failover")
    balancer.settle()
    assert (balancer.node, fetch(client.host, balancer.ip)) == (home, "a")


def test_without_a_shim_it_goes_on_and_says_that_it_cannot_change(cloud, site):
    balancer, a, b, client = site
    listener = balancer.listen(80, a)
    browser, home = Browser(client, balancer.ip), balancer.node
    other = next(name for name in cloud.lab.shims if name != home)
    cloud.kill(f"{home}-shim")
    # The other dies too, a second later, and so still counts as alive when the first is given up.
    converged = "/baryon/v1/converged?all=true&timeout=1"
    wait_until(lambda: cloud.api.http.get(converged).status_code == 504, "a second without the shim")
    cloud.kill(f"{other}-shim")
    wait_until(lambda: not cloud.api.list("agent", agent_type="DHCP agent", alive=True), "both deaths")

    cloud.api.call(
        "POST", f"/v2/lbaas/pools/{listener['default_pool_id']}/members", {"member": b.as_member()}
    )
    wait_until(lambda: balancer.tree()["provisioning_status"] == "ERROR", "the status to tell")
    assert balancer.answers(client) == ["a"] * 6

    cloud.start(f"{home}-shim")
    balancer.settle()
    assert (browser.get(), balancer.node, balancer.answers(client)) == ("a", home, EVENLY)


def test_source_ip_port_goes_by_both(site):
    balancer, a, b, client = site
    balancer.listen(80, a, b, protocol="TCP", pool={"lb_algorithm": "SOURCE_IP_PORT"})

    def answer(port):
        with client.host.entered(), socket.socket() as peer:
            peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # frees the port
            peer.settimeout(10)
            peer.bind(("", port))
            peer.connect((balancer.ip, 80))
            peer.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return peer.makefile().read().strip()[-1]

    first = {port: answer(port) for port in range(20000, 20030)}
    assert set(first.values()) == {"a", "b"}
    assert {port: answer(port) for port in sorted(first, key=first.get)} == first
