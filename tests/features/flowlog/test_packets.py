"""Flow logs with real packets."""

import socket

from os_ken.lib.packet import ethernet, ipv4, tcp

from controller.apps.flowlog.flows import RATE
from controller.lab.frames import build, datagram
from controller.lab.waiting import wait_until
from controller.pipeline.values import TCP
from tests.features.firewall.support import allow, deny, firewall, interfaces
from tests.features.flowlog.support import entries, entry, log
from tests.support.asking import ask, trace
from tests.support.cloud import Resource
from tests.support.frames import marker

NAME = "db\x1b[31m"


def knock(client, server, port):
    client.socket(socket.SOCK_DGRAM).sendto(b"knock", (server.ip, port))


def test_groups_and_firewalls_log_with_their_rules_and_reasons(cloud):
    api, gate = cloud.api, cloud.create("firewall_group", name="unused")
    own = {"project_id": gate["project_id"]}
    front, back = cloud.network("10.0.0.0/24", **own), cloud.network("10.0.1.0/24", **own)
    router = cloud.router(front, back, name="core")
    clients = cloud.security_group({"direction": "egress"}, name="clients", **own)
    sql = cloud.security_group(name="sql", **own)
    other = cloud.security_group(
        {"direction": "ingress", "protocol": "tcp", "port_range_min": 80, "port_range_max": 80}, **own
    )
    cloud.rule(sql, protocol="udp", remote_ip_prefix="10.9.0.0/16")
    rule = cloud.rule(
        sql, protocol="tcp", port_range_min=5000, port_range_max=5999, remote_group_id=clients.id
    )
    office = cloud.create("address_group", addresses=["10.0.0.0/29"], **own)
    cloud.rule(sql, protocol="icmp", port_range_min=13)
    echo = cloud.rule(sql, protocol="icmp", port_range_min=8, remote_address_group_id=office.id)
    web = cloud.guest(front, "10.0.0.5", name="web", security_groups=[clients.id])
    db = cloud.guest(back, "10.0.1.5", on="hv2", name=NAME, security_groups=[other.id, sql.id])
    (inside,) = interfaces(cloud, router, back)
    wall = firewall(cloud, [inside], ingress=[deny("udp", "53", name="no-dns"), allow()], name="wall")
    before = cloud.tables()

    logs = [log(api, resource_id=sql.id, **own), log(api, target_id=web.port.id, event="drop", **own)]
    logs += [log(api, "firewall_group", target_id=inside), log(api, "firewall_group", resource_id=gate.id)]
    cloud.converge()
    assert web.tcp(db, 80) and web.tcp(db, 5432)
    knock(web, db, 53), knock(web, db, 161)
    web.send(datagram((web.mac, "10.0.0.66"), ("02:00:00:00:00:01", db.ip), marker()))

    accepted = entry(api, db.port, event="ACCEPT", destination_port=5432)
    assert {
        key: accepted[key] for key in ("direction", "source", "peer", "groups", "rule_id", "because")
    } == {
        "direction": "ingress",
        "source": web.ip,
        "peer": {"id": web.port.id, "name": "web"},
        "groups": [{"id": sql.id, "name": "sql"}],
        "rule_id": rule.id,
        "because": "rule (tcp/5000-5999 from security group clients) of security group sql",
    }
    entry(api, db.port, event="DROP", protocol="udp", destination_port=161, reason="no_ingress_rule")
    entry(api, web.port, event="DROP", direction="egress", source="10.0.0.66", reason="forged_source")
    inside = Resource("port", {"id": inside})
    denied = entry(api, inside, event="DROP", destination_port=53, reason="firewall_denied")
    assert "no-dns" in denied["because"] and "router core" in denied["port"]["name"]
    assert entry(api, inside, event="ACCEPT", destination_port=80)["groups"][0]["id"] == wall.id
    # Neither the other group's connection, nor any packet but a connection's first.
    assert {(e["destination_port"], e["detail"]) for e in entries(api, port=db.port.id, event="accept")} == {
        (5432, "syn")
    }
    assert not entries(api, port=web.port.id, event="accept")

    assert web.pings(db.ip) and entry(api, db.port, protocol="icmp", event="ACCEPT")["rule_id"] == echo.id

    assert trace(cloud, web.port.id, db.port.id, "tcp/5432")["delivered"]
    assert trace(cloud, web.port.id, db.port.id, "udp/161")["reason"] == "no_ingress_rule"
    assert trace(cloud, web.port.id, db.port.id, "udp/53")["reason"] == "firewall_denied"
    wait_until(lambda: ask(cloud, "drops", port=db.port.id)["drops"], "the port's own count of its drops")
    assert ask(cloud, "diff")["in_step"]

    with cloud.lab.mgmt.spawn(
        cloud.lab.plan.python, "-m", "controller.cli.main", "flow-log", NAME, "-f"
    ) as follow:
        try:
            first = follow.stdout.readline()
            knock(web, db, 4242)
            later = next(line for line in follow.stdout if ":4242" in line)
        finally:
            follow.terminate()
    assert "db\\x1b[31m in from web" in first and "DROP" in later and "no ingress rule" in later

    for each in logs:
        api.update("log", each["id"], enabled=False)
    cloud.converge()
    assert cloud.tables() == before


def test_a_flood_loses_no_packet_is_counted_and_costs_no_other_project(sandbox):
    api, sent = sandbox.api, 3 * RATE
    pairs = []
    for network in (sandbox.network("10.0.0.0/24"), sandbox.network("10.0.0.0/24")):
        own = {"project_id": network["project_id"]}
        stateless = sandbox.security_group({"direction": "ingress"}, stateful=False, **own)
        pairs.append((sandbox.guest(network), sandbox.guest(network, security_groups=[stateless.id])))
        log(api, resource_id=stateless.id, **own)
    sandbox.converge()
    (loud, target), (quiet, its_target) = pairs
    began = max((each["id"] for each in entries(api, limit=1)), default=0)

    arrivals, marks = target.capture(), [marker() for _ in range(sent)]
    frames = [datagram((loud.mac, loud.ip), (target.mac, target.ip), mark).hex() for mark in marks]
    for end in range(50, sent + 1, 50):  # a dummy port queues few
        sandbox.node("hv1").ovs.appctl("netdev-dummy/receive", loud.host.tap, *frames[end - 50 : end])
        wait_until(lambda n=end: len(arrivals.frames) == n, "every frame to arrive")
    ends = (
        ethernet.ethernet(src=quiet.mac, dst=its_target.mac),
        ipv4.ipv4(src=quiet.ip, dst=its_target.ip, proto=TCP),
    )
    quiet.send(*(build(*ends, tcp.tcp(bits=bits)) for bits in (tcp.TCP_ACK, tcp.TCP_SYN)))

    def counted(port):
        totals = {}
        for each in entries(api, port=port.id, after=began):
            totals[each["event"]] = totals.get(each["event"], 0) + each["packets"]
        return totals

    wait_until(lambda: sum(counted(target.port).values()) == sent, "each packet to be logged or counted")
    wait_until(lambda: counted(its_target.port), "the other project's entry")
    assert counted(its_target.port) == {"ACCEPT": 1} and entry(api, its_target.port, detail="syn")
