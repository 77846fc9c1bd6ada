"""Every reason for a drop: provoked, and its explanation read."""

import re
from types import SimpleNamespace

from os_ken.lib.packet import ethernet, ipv4, tcp, udp

from controller.apps.dhcp.flows.tables import MetadataReason
from controller.apps.loadbalancer.flows.tables import Unserved
from controller.apps.routing.flows.tables import RouterReason
from controller.apps.security.flows.tables import FilterReason
from controller.lab.frames import build, datagram
from controller.lab.waiting import wait_until
from controller.pipeline.drops import Reason, every_reason
from tests.support.asking import ask, trace
from tests.support.balancing import Balancer
from tests.support.frames import tagged

# The last test here needs a shim, and so a lab with real packets.
PROVOKED = {Unserved.CLIENT_NOT_ALLOWED}
# This one needs a link to be cut. See tests/system/availability/test_gateways.py.
PROVOKED.add(RouterReason.FENCED)
# See tests/features/loadbalancer/test_enforcement.py and tests/features/security/test_fragments.py.
PROVOKED |= {Unserved.BALANCER_DISABLED, Reason.STRAY_FRAGMENT}
# See tests/features/loadbalancer/test_flows.py.
PROVOKED |= {Unserved.NO_MEMBER, Unserved.MEMBER_GONE, Unserved.TOO_BIG_FOR_MEMBER, Unserved.VIP_ELSEWHERE}
PROVOKED.add(Unserved.LISTENER_FULL)


def provokes(*reasons):
    """The test gets `seen`, and fails unless it has shown each of these to it."""
    PROVOKED.update(reasons)

    def decorate(test):
        def checked(sandbox, shop):
            seen = Witness(sandbox)
            test(sandbox, shop, seen)
            assert seen.reasons >= set(reasons)

        checked.__name__ = test.__name__
        return checked

    return decorate


class Witness:
    def __init__(self, cloud):
        self.cloud, self.reasons = cloud, set()

    def in_trace(self, reason, question, *said, **more):
        outcome = trace(self.cloud, *question.split(), **more)
        assert outcome["reason"] == reason.name.lower(), outcome["verdict"]
        assert not outcome["delivered"]
        for words in said:
            assert words in outcome["verdict"]
        self.reasons.add(reason)

    def in_drops(self, reason, node, send, port=None):
        """`send` is called until the node's counter for the reason has risen."""

        def counted():
            wanted = (reason.name.lower(), reason.value, node, port)
            rows = ask(self.cloud, "drops")["drops"]
            return sum(
                r["packets"] for r in rows if (r["reason"], r["explanation"], r["node"], r["port"]) == wanted
            )

        def has_risen():
            send()
            self.cloud.node(node).ovs.appctl("revalidator/purge")
            return counted() > before

        before = counted()
        wait_until(has_risen, f"{node} to count {reason}")
        self.reasons.add(reason)

    def arrival(self, node, bridge, interface, frame, metadata=""):
        """A way to hand a bridge a frame as if one of its ports had."""
        ovs = self.cloud.node(node).ovs
        ofport = ovs.vsctl("get", "Interface", interface, "ofport").strip()
        spec = f"in_port={ofport}{metadata} packet={frame.hex()} actions=table"
        return lambda: ovs.ofctl("packet-out", bridge, spec)


def frame(source, destination):
    return datagram((source.mac, source.ip), (destination.mac, destination.ip), b"")


def syn_ack(source, destination):
    return build(
        ethernet.ethernet(src=source.mac, dst=destination.mac),
        ipv4.ipv4(src=source.ip, dst=destination.ip, proto=6),
        tcp.tcp(src_port=80, dst_port=40000, bits=tcp.TCP_SYN | tcp.TCP_ACK),
    )


NOBODY = SimpleNamespace(mac="02:00:00:00:00:99", ip="10.0.0.99")


def test_every_reason_is_provoked():
    assert {each for each in every_reason() if type(each).__module__.startswith("controller.")} == PROVOKED


@provokes(
    *(
        FilterReason.NO_INGRESS_RULE,
        FilterReason.NO_EGRESS_RULE,
        FilterReason.ROGUE_SERVER,
        FilterReason.FORGED_SOURCE,
        Reason.NOT_IP,
    ),
    *(Reason.INVALID_CONNECTION, Reason.TAGGED_FRAME, Reason.PORT_CLOSED, MetadataReason.NO_METADATA),
)
def test_what_a_port_may_not_do(cloud, shop, seen):
    web = shop.web
    seen.in_trace(
        FilterReason.NO_INGRESS_RULE,
        "web db tcp/22",
        "Dropped at hv2 because no ingress rule of security group dbs on port db allows tcp/22 from 10.0.0.5",
        "fix it with: openstack security group rule create",
        "--ingress --protocol tcp --dst-port 22 --remote-ip 10.0.0.5/32 dbs",
    )
    mute = cloud.guest(shop.front, name="mute", security_groups=[cloud.security_group(name="shut").id])
    seen.in_trace(
        FilterReason.NO_EGRESS_RULE, "mute web udp/53", "security group shut on port mute", "--egress"
    )
    seen.in_drops(FilterReason.NO_EGRESS_RULE, "hv1", lambda: mute.send_to(web), port="mute")
    seen.in_trace(FilterReason.ROGUE_SERVER, "web mute udp/68", "port web", "--disable-port-security web")
    metadata = cloud.lab.status()["metadata_address"]  # the lab's own
    seen.in_trace(
        MetadataReason.NO_METADATA, f"web {metadata} tcp/80", "has DHCP off", "openstack subnet set --dhcp"
    )

    plain = frame(web, mute)
    seen.in_drops(FilterReason.FORGED_SOURCE, "hv3", lambda: web.send(frame(NOBODY, mute)), port="web")
    seen.in_drops(Reason.NOT_IP, "hv3", lambda: web.send(plain[:12] + b"\x88\xb5" + plain[14:]))
    seen.in_drops(Reason.INVALID_CONNECTION, "hv3", lambda: web.send(syn_ack(web, mute)))
    seen.in_drops(Reason.TAGGED_FRAME, "hv3", lambda: web.send(tagged(plain, 7)), port="web")
    assert {row["port"] for row in ask(cloud, "drops", port="mute")["drops"]} == {"mute"}

    cloud.update(web.port, admin_state_up=False)
    assert "tagged_frame" not in cloud.baryon("drops", "web").stdout
    seen.in_drops(Reason.PORT_CLOSED, "hv3", lambda: web.send(plain), port="web")
    assert re.search(r"port_closed +hv3 +web +its port is not live", cloud.baryon("drops").stdout)


@provokes(
    *(
        RouterReason.NO_ROUTE,
        Reason.NOT_ROUTABLE,
        RouterReason.EXPIRED,
        Reason.TOO_BIG,
        RouterReason.OTHER_SCOPE,
    ),
    *(Reason.UNKNOWN_NEIGHBOUR, RouterReason.NO_LISTENER, Reason.NO_GATEWAY),
)
def test_what_a_router_will_not_do(cloud, shop, seen):
    seen.in_trace(
        RouterReason.OTHER_SCOPE,
        "8.8.8.8 db",
        "source NAT of router edge",
        "floating ip create --port db public",
    )
    seen.in_trace(
        Reason.NOT_ROUTABLE, "web 127.0.0.1", "router edge does not forward from 10.0.0.5 to 127.0.0.1"
    )
    seen.in_trace(
        RouterReason.NO_LISTENER, "web 10.0.0.1 tcp/22", "address of router edge, which answers only ping"
    )
    seen.in_trace(
        Reason.UNKNOWN_NEIGHBOUR, "web 10.0.1.99", "no port on network back has the address 10.0.1.99"
    )
    cloud.update(shop.back, mtu=1300)
    seen.in_trace(Reason.TOO_BIG, "web db tcp/5432", "1301 bytes", "MTU of 1300 of network back", size=1301)
    assert trace(cloud, "web", "db", "tcp/5432", size=1300)["delivered"]
    [interface] = cloud.api.list("port", network_id=shop.front.id, fixed_ips="ip_address=10.0.0.1")
    ends = (shop.web.mac, shop.web.ip), (interface["mac_address"], shop.db.ip)

    def too_big():
        return [row for row in ask(cloud, "drops")["drops"] if row["reason"] == "too_big"]

    before = too_big()
    seen.in_drops(FilterReason.NO_INGRESS_RULE, "hv2", lambda: shop.web.send(datagram(*ends, b"")), port="db")
    assert too_big() == before
    unfragmentable = build(
        ethernet.ethernet(src=shop.web.mac, dst=interface["mac_address"]),
        ipv4.ipv4(src=shop.web.ip, dst=shop.db.ip, proto=17, flags=2),
        udp.udp(src_port=9, dst_port=9),
        bytes(1300),
    )
    seen.in_drops(Reason.TOO_BIG, "hv3", lambda: shop.web.send(unfragmentable))

    other = cloud.router(name="other", project_id="shop")
    cloud.act(
        other,
        "add_router_interface",
        port_id=cloud.port(shop.back, "10.0.1.2", port_security_enabled=False).id,
    )
    cloud.update(shop.router, routes=[{"destination": "10.9.0.0/24", "nexthop": "10.0.1.2"}])
    seen.in_trace(
        RouterReason.NO_ROUTE,
        "web 10.9.0.1",
        "router other has no route to 10.9.0.1",
        "--external-gateway public other",
    )
    cloud.update(other, routes=[{"destination": "10.9.0.0/24", "nexthop": "10.0.1.1"}])
    seen.in_trace(RouterReason.EXPIRED, "web 10.9.0.1", "the routes to 10.9.0.1 form a loop")

    for node in cloud.api.list("node"):
        cloud.api.update("node", node["id"], gateway=False, force=True)
    cloud.converge()
    seen.in_trace(
        Reason.NO_GATEWAY, "web 8.8.8.8", "external network of router edge", "baryon node set NODE --gateway"
    )


@provokes(RouterReason.NOT_TRANSLATABLE, RouterReason.FORWARDING_CHANGED)
def test_what_nat_will_not_do(cloud, shop, seen):
    floating = cloud.floating_ip(shop.public, project_id="shop")
    forwarding = cloud.forward(floating, "udp", 9, shop.web, 9)
    cloud.forward(floating, "tcp", 8443, shop.web, 443)
    assert trace(cloud, "8.8.8.8", floating.ip, "tcp/8443")["delivered"]
    seen.in_trace(
        RouterReason.NO_LISTENER,
        f"8.8.8.8 {floating.ip} tcp/80",
        "no port forwarding for tcp/80",
        "forwarding create",
    )

    [holder] = cloud.api.list("port", device_id=floating.id)
    [gateway] = cloud.api.list("port", device_owner="network:router_gateway")
    node = trace(cloud, "web", "8.8.8.8")["request"][-1]["node"]
    caller = SimpleNamespace(mac=NOBODY.mac, ip="203.0.113.1")

    def from_outside(packet):
        return lambda: cloud.node(node).ovs.appctl("netdev-dummy/receive", "br-ex", packet.hex())

    stray = syn_ack(caller, SimpleNamespace(mac=gateway["mac_address"], ip=shop.router.ip))
    seen.in_drops(RouterReason.NOT_TRANSLATABLE, node, from_outside(stray))

    call = from_outside(frame(caller, SimpleNamespace(mac=holder["mac_address"], ip=floating.ip)))
    cloud.rule(shop.webs, protocol=forwarding["protocol"], remote_ip_prefix=caller.ip)
    call()
    cloud.api.call("DELETE", f"/v2.0/floatingips/{floating.id}/port_forwardings/{forwarding['id']}")
    cloud.converge()
    seen.in_drops(RouterReason.FORWARDING_CHANGED, node, call)


@provokes(
    *(
        Reason.UNKNOWN_PORT,
        Reason.UNKNOWN_VLAN,
        Reason.UNKNOWN_PEER,
        Reason.UNKNOWN_TUNNEL_KEY,
        Reason.NOT_HERE,
    ),
    *(Reason.NO_PEERS, Reason.NO_UPLINK, Reason.STALE_PEER),
)
def test_what_a_node_will_not_carry(cloud, shop, seen):
    stray, hv3 = frame(NOBODY, shop.db), cloud.node("hv3").tunnel_ip

    def tunnelled(source, key, packet=stray):
        metadata = f",tun_src={source},tun_dst={cloud.node('hv2').tunnel_ip},tun_id={key}"
        return seen.arrival("hv2", "br-tun", "baryon-vxlan", packet, metadata)

    seen.in_drops(Reason.UNKNOWN_PORT, "hv2", seen.arrival("hv2", "br-int", "br-int", stray))
    seen.in_drops(Reason.UNKNOWN_VLAN, "hv2", seen.arrival("hv2", "br-tun", "br-tun-to-br-int", stray))
    seen.in_drops(Reason.UNKNOWN_PEER, "hv2", tunnelled("192.0.2.99", 1))
    seen.in_drops(Reason.UNKNOWN_TUNNEL_KEY, "hv2", tunnelled(hv3, 99999))
    seen.in_drops(
        Reason.NOT_HERE,
        "hv2",
        tunnelled(hv3, shop.front["provider:segmentation_id"], frame(NOBODY, shop.web)),
    )

    alone = cloud.guest(cloud.network("10.5.0.0/24", port_security_enabled=False), on="hv2")
    seen.in_drops(Reason.NO_PEERS, "hv2", lambda: alone.send_to(NOBODY))
    local = cloud.network("10.6.0.0/24", type="local")
    cloud.guest(local, on="hv1", name="here")
    cloud.guest(local, on="hv2", name="there")
    seen.in_trace(Reason.NO_UPLINK, "here there", "Dropped at hv1", Reason.NO_UPLINK.value)

    old = cloud.network("10.7.0.0/24", type="vxlan", segment=700)
    ghost = cloud.guest(old, on="hv3")
    cloud.freeze("hv3")
    cloud.delete(ghost.port, old)
    new = cloud.network("10.7.0.0/24", type="vxlan", segment=700)
    cloud.guest(new, on="hv2")
    cloud.kill("hv3")
    seen.in_drops(Reason.STALE_PEER, "hv2", tunnelled(hv3, 700))


def test_whom_a_load_balancer_will_not_serve(cloud):
    network = cloud.network("10.0.0.0/24")
    cloud.guest(network, "10.0.0.5", name="friend")
    cloud.guest(network, "10.0.0.6", name="other", on="hv2")
    balancer = Balancer(cloud, network, name="shop")
    door = balancer.listen(
        80, {"address": "10.0.0.6", "protocol_port": 8080}, name="door", allowed_cidrs=["10.0.0.5/32"]
    )
    Witness(cloud).in_trace(
        Unserved.CLIENT_NOT_ALLOWED,
        f"other {balancer.ip} tcp/80",
        "10.0.0.6 is not among the allowed CIDRs of listener door",
        "listener set --allowed-cidr 10.0.0.5/32 --allowed-cidr 10.0.0.6/32 door",
    )
    assert "Delivered to load balancer shop" in trace(cloud, "friend", balancer.ip, "icmp")["verdict"]
    assert "Delivered to port other on hv2" in trace(cloud, "friend", "shop", "tcp/80")["verdict"]
    for traffic, *said in (
        ("tcp/81", "load balancer shop has no listener on TCP port 81", "--protocol-port 81 shop"),
        ("udp/80", "no listener on UDP port 80"),
    ):
        Witness(cloud).in_trace(RouterReason.NO_LISTENER, f"friend {balancer.ip} {traffic}", *said)
    balancer.set_members(door, {"name": "idle", "address": "10.0.0.6", "protocol_port": 8080, "weight": 0})
    assert trace(cloud, "friend", "shop", "tcp/80")["verdict"].endswith("member idle has weight 0.")
    balancer.update("listener", door["id"], admin_state_up=False)
    assert trace(cloud, "friend", balancer.ip, "tcp/80")["fix"].endswith("listener set --enable door")
