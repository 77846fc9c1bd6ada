"""Real packets through real strongSwan."""

import re
import socket
from contextlib import suppress

import pytest

from controller.lab.openvswitch import Datapath
from controller.lab.sessions import await_sessions
from controller.lab.waiting import SLOWNESS, wait_until
from tests.features.vpn.office import Office
from tests.features.vpn.support import CONNECTION, connect, serve
from tests.support.asking import ask, trace
from tests.support.frames import marker

KEY = " a \"key\" \\ with 'quotes', $(blanks) # and ü\n"


def subnet_ids(cloud, network, version):
    return [each["id"] for each in cloud.api.list("subnet", network_id=network.id, ip_version=version)]


def becomes(cloud, resource, status, reason=""):
    seen = []

    def holds():
        shown = cloud.api.get(resource.kind, resource.id)
        if (now := (shown["status"], shown["status_reason"])) not in seen[-1:]:
            seen.append(now)
            print(resource.kind, *now)
        return now[0] == status and reason in now[1]

    wait_until(holds, f"{resource.kind} to be {status} {reason}")


def reaches(sender, address, size=100):
    return wait_until(lambda: sender.pings(address, size), f"{sender} to reach {address}")


def send(sender, address, source=None):
    """Returns a mark to look for."""
    with sender.socket(socket.SOCK_DGRAM, source or ("::" if ":" in address else "0.0.0.0")) as opened:
        opened.sendto(mark := marker(), (address, 9))
    return mark


def arrives(capture, sending):
    """Sends until the capture sees one, and returns its mark."""
    marks = []
    return wait_until(
        lambda: marks.append(sending()) or next(filter(capture.matching, marks), None), "a packet to arrive"
    )


def is_dropped(cloud, reason, sending, *watchers):
    """The nodes count a drop for that reason, and none of the captures sees the packet."""
    marks = []

    def counted():
        for node in cloud.lab.nodes.values():
            node.ovs.appctl("revalidator/purge")
        return sum(row["packets"] for row in ask(cloud, "drops")["drops"] if row["reason"] == reason)

    before = counted()
    wait_until(lambda: marks.append(sending()) or counted() > before, f"a drop for {reason}")
    return not any(watcher.matching(mark) for watcher in watchers for mark in marks)


def shims_files(cloud, pattern):
    return sorted(
        each for shim in cloud.lab.shims.values() for each in shim.state.rglob(pattern) if each.is_file()
    )


def gateway_agent(cloud, router):
    return cloud.api.call("GET", f"/v2.0/routers/{router.id}/l3-agents")["agents"][0]


def test_two_routers_joined(cloud):
    public = cloud.public("203.0.113.0/24", "2001:db8:ff::/64")
    west, east = (cloud.network(f"10.{n}.0.0/24", f"fd0{n}::/64") for n in (1, 2))
    routers = [cloud.router(each, gateway=public) for each in (west, east)]
    ann = cloud.guest(west, "10.1.0.5", "fd01::5", on="hv3", name="ann")
    bob = cloud.guest(east, "10.2.0.5", "fd02::5", on="hv2")
    floating = cloud.floating_ip(public, ann)
    ours, theirs = (serve(cloud.api, each) for each in routers)
    wire, ids = cloud.capture("public"), ('west "end" \\ #1', "ost-süd")

    def join(version, address, cidrs, **fields):
        return [
            connect(
                cloud.api,
                service,
                subnet_ids(cloud, network, version),
                peer[address],
                [cidr],
                **fields | more,
            )
            for service, network, peer, cidr, more in (
                (
                    ours,
                    west,
                    theirs,
                    cidrs[1],
                    {"local_id": f"{version}{ids[0]}", "peer_id": f"{version}{ids[1]}"},
                ),
                (
                    theirs,
                    east,
                    ours,
                    cidrs[0],
                    {"local_id": f"{version}{ids[1]}", "peer_id": f"{version}{ids[0]}"},
                ),
            )
        ]

    # One in IKEv2, and one in IKEv1 with Neutron's defaults.
    aead = {"encryption_algorithm": "aes-256-gcm-16"}
    four = join(4, "external_v4_ip", ("10.1.0.0/24", "10.2.0.0/24"), ike=aead, esp=aead, psk=KEY, name="four")
    old = {"auth_algorithm": "sha1", "pfs": "group5"}
    six = join(6, "external_v6_ip", ("fd01::/64", "fd02::/64"), ike=old | {"ike_version": "v1"}, esp=old)
    for each in (ours, theirs, *four, *six):
        becomes(cloud, each, "ACTIVE")
    for there, here in (("10.2.0.5", "10.1.0.5"), ("fd02::5", "fd01::5")):
        assert reaches(ann, there) and reaches(bob, here)
        # Its segments are too large for the tunnel, until the sender is told.
        assert wait_until(lambda there=there: ann.tcp(bob, address=there), "a connection") == here
    assert wait_until(lambda: ann.tcp(cloud.outside), "the way out") == floating.ip
    with bob.capture() as inside:
        mark = arrives(inside, lambda: send(ann, bob.ip))
        assert wire.frames and not wire.matching(mark)

    def traced(words):
        outcome = trace(cloud, "ann", bob.ip)
        return words in outcome["verdict"] and outcome

    assert wait_until(lambda: traced("VPN connection four encrypts it"), "the trace")["delivered"]

    # Nothing is lost with the controller or the shims, and their successors adopt the tunnels.
    daemons = [file.read_text() for file in shims_files(cloud, "charon.pid")]
    units = ("controller1", "hv1-shim", "hv2-shim")
    for unit in units:
        cloud.kill(unit)
    assert reaches(ann, bob.ip)
    for unit in units:
        cloud.start(unit)
    assert reaches(ann, bob.ip) and daemons
    assert daemons == [file.read_text() for file in shims_files(cloud, "charon.pid")]

    for ours_now, there in ((four[0], "10.2.0.5"), (six[0], "fd02::5")):
        cloud.update(ours_now, psk="a wrong one")
        becomes(cloud, ours_now, "DOWN", "pre-shared key")
        assert is_dropped(cloud, "vpn_tunnel_down", lambda there=there: send(ann, there), wire)
    assert wait_until(lambda: traced("pre-shared key"), "the trace")["reason"] == "vpn_tunnel_down"
    cloud.update(four[0], psk=KEY, admin_state_up=False)
    assert is_dropped(cloud, "vpn_disabled", lambda: send(ann, bob.ip), wire)
    cloud.update(four[0], admin_state_up=True)
    assert reaches(ann, bob.ip)

    logs = [cloud.lab.controllers["controller1"].server.log]
    logs += [shim.processes.log for shim in cloud.lab.shims.values()] + shims_files(cloud, "*")
    for log in logs:
        with suppress(FileNotFoundError):  # a fault that is over
            assert not re.search(rb"with .{1,2}quotes|a wrong one|[46]west |[46]ost-s", log.read_bytes()), log


@pytest.mark.kernel
def test_a_plain_strongswan_outside(cloud):
    public, network = cloud.public(), cloud.network("10.1.0.0/24")
    router, office = cloud.router(network, gateway=public), Office(cloud)
    ann = cloud.guest(network, "10.1.0.5", on="hv3")
    floating, service = cloud.floating_ip(public, ann), serve(cloud.api, router)
    own, wire, inside = service["external_v4_ip"], cloud.capture("public"), ann.capture()
    dpd = {"action": "restart", "interval": 1, "timeout": 4 * SLOWNESS}
    local = subnet_ids(cloud, network, 4)
    connection = connect(cloud.api, service, local, office.address, [office.cidr], psk=KEY, dpd=dpd)
    cloud.converge()

    becomes(cloud, connection, "DOWN", "no answer")
    assert is_dropped(cloud, "vpn_tunnel_down", lambda: send(ann, office.inside), wire)
    # The peer's addresses in the clear: by the floating IP, and by way of the service.
    assert arrives(inside, lambda: send(office.end, floating.ip))
    assert is_dropped(
        cloud, "vpn_not_encrypted", lambda: send(office.end, floating.ip, office.inside), inside
    )
    office.end.host.netns.ip(f"route add 10.1.0.0/24 via {own}")
    assert is_dropped(cloud, "vpn_not_encrypted", lambda: send(office.end, ann.ip, office.inside), inside)
    office.end.host.netns.ip("route delete 10.1.0.0/24")

    office.start()
    office.expect(own, "10.1.0.0/24", KEY, ike="aes256-sha512-ecp521")
    becomes(cloud, connection, "DOWN", "no common proposal")
    office.expect(own, "10.1.0.0/24", KEY)
    becomes(cloud, connection, "ACTIVE")
    assert reaches(ann, office.inside) and reaches(office.end, ann.ip)
    assert wait_until(lambda: ann.tcp(office.end, address=office.inside), "a connection") == ann.ip
    assert not wire.matching(arrives(inside, lambda: send(office.end, ann.ip)))
    if cloud.lab.plan.datapath == Datapath.SYSTEM:
        assert wire.matching(lambda frame: frame[12:14] == b"\x08\x00" and frame[23] == socket.IPPROTO_ESP)

    # A second connection to the same peer has a status of its own, and leaves the first alone.
    second = connect(cloud.api, service, local, office.address, ["172.30.0.0/24"], psk=KEY)
    becomes(cloud, second, "DOWN", "differ in their subnets")
    becomes(cloud, connection, "ACTIVE")
    cloud.delete(second)
    assert reaches(ann, office.inside)

    def keys():
        return set(re.findall(r"\bout +(\w{8})", office.swanctl("--list-sas")))

    first = keys()
    office.swanctl("--rekey", "--child", "subnets")
    wait_until(lambda: keys() - first, "new keys")
    assert reaches(ann, office.inside)

    office.stop()
    becomes(cloud, connection, "DOWN", "no answer")
    office.start()
    office.expect(own, "10.1.0.0/24", KEY)
    becomes(cloud, connection, "ACTIVE")

    await_sessions(cloud.lab.nodes.values(), peers=2)
    cloud.kill(dead := gateway_agent(cloud, router)["host"])
    wait_until(lambda: gateway_agent(cloud, router)["host"] != dead, "the router to move")
    assert reaches(ann, office.inside)
    becomes(cloud, connection, "ACTIVE")
    assert cloud.api.get("vpnservice", service.id)["external_v4_ip"] == own
    assert cloud.api.get(CONNECTION, connection.id)["psk"] == KEY
