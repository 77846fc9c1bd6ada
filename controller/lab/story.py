"""What `baryon demo` shows. A feature joins it by adding a step to STEPS."""

import json
import os
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from ipaddress import ip_interface
from typing import Literal

from controller.lab.api import Resource
from controller.lab.errors import LabError
from controller.lab.frames import datagram
from controller.lab.lab import Lab
from controller.lab.ping import RunningPing, pings
from controller.lab.plan import METADATA_ADDRESS, OUTSIDE_ADDRESSES
from controller.lab.waiting import wait_until
from controller.lab.web import fetch, serve_own_name

SUBNET = "10.0.0.0/24"
DATABASE_PORT = 5432
UPSTREAM = ip_interface(OUTSIDE_ADDRESSES[0])
VIP = "10.0.0.80"
# Each guest's tenant, address and node.
GUESTS = {
    "red-web": ("red", "10.0.0.5", "hv1"),
    "red-db": ("red", "10.0.0.6", "hv2"),
    "blue-web": ("blue", "10.0.0.5", "hv3"),
    "blue-db": ("blue", "10.0.0.7", "hv2"),
}
NEXT_COMMANDS = (
    "lab exec mgmt -- openstack port list",
    "lab exec mgmt -- baryon node list",
    "lab exec mgmt -- baryon topology",
    "lab exec mgmt -- baryon flows hv1 --for red-web",
)
NEXT_COMMANDS_WITH_PACKETS = (
    "lab exec mgmt -- openstack loadbalancer status show front",
    "lab exec red-web -- ping -c 3 10.0.0.6",
)


@dataclass
class Demo:
    """The lab, and what earlier steps made in it, by name."""

    lab: Lab
    networks: dict[str, Resource] = field(default_factory=dict)
    ports: dict[str, Resource] = field(default_factory=dict)

    def address(self, guest: str) -> str:
        return str(self.ports[guest]["fixed_ips"][0]["ip_address"])

    def inject(self, sender: str, receiver: str) -> bytes:
        """Send a frame in the sandbox, and return it."""
        source, destination = ((self.ports[g]["mac_address"], self.address(g)) for g in (sender, receiver))
        frame = datagram(source, destination, os.urandom(32))
        self.lab.guests[sender].inject(frame)
        return frame

    def deliver(self, sender: str, receiver: str) -> None:
        frame, guest = self.inject(sender, receiver), self.lab.guests[receiver]
        wait_until(lambda: frame in guest.delivered(), f"a frame from {sender} to reach {receiver}", 10)


@dataclass(frozen=True)
class DemoStep:
    title: str
    # Yields what it saw, a line at a time, and raises LabError if that is not what it should have.
    play: Callable[[Demo], Iterator[str]]
    needs: Literal["packets", "sandbox"] | None = None


def _require(seen: bool, otherwise: str) -> None:
    if not seen:
        raise LabError(f"The demo failed: {otherwise}.")


def _create_networks(demo: Demo) -> Iterator[str]:
    for tenant in ("red", "blue"):
        network = demo.networks[tenant] = demo.lab.api.create("network", name=tenant, project_id=tenant)
        demo.lab.api.create(
            "subnet", name=tenant, project_id=tenant, network_id=network["id"], ip_version=4, cidr=SUBNET
        )
        [group] = demo.lab.api.list("security_group", project_id=tenant)
        demo.lab.api.create(
            "security_group_rule", security_group_id=group["id"], direction="ingress", protocol="icmp"
        )
        segment = f"{network['provider:network_type']} {network['provider:segmentation_id']}"
        yield f"{tenant}: {SUBNET} on {segment}, MTU {network['mtu']}"


def _plug_guests(demo: Demo) -> Iterator[str]:
    for name, (tenant, address, node) in GUESTS.items():
        port = demo.ports[name] = demo.lab.api.create(
            "port",
            name=name,
            dns_name=name,
            device_id=name,
            project_id=tenant,
            network_id=demo.networks[tenant]["id"],
            fixed_ips=[{"ip_address": address}],
        )
        demo.lab.plug(port["id"], node, name, dhcp=bool(demo.lab.shims))
        yield f"{name}: {address} on {node} is ACTIVE"


def _use_network_services(demo: Demo) -> Iterator[str]:
    for name in ("red-web", "blue-web"):
        guest = demo.lab.guests[name]
        lease, neighbour = guest.dhcp.lease(), name.replace("web", "db")
        _require(lease["ip"] == demo.address(name), f"{name} was leased {lease['ip']}")
        yield f"{name}: leased {lease['ip']}/{lease['mask']} and MTU {lease['mtu']} by {lease['serverid']}"
        address = guest.run("getent", "hosts", neighbour).stdout.split()[0]
        _require(address == demo.address(neighbour), f"{neighbour} was resolved to {address}")
        yield f"{name}: DNS says that {neighbour} is {address}"
        identity = json.loads(
            guest.run("busybox", "wget", "-Y", "off", "-qO-", f"http://{METADATA_ADDRESS}").stdout
        )
        _require(identity["uuid"] == name, f"the metadata service took {name} for {identity['uuid']}")
        yield f"{name}: metadata knows it as {identity['uuid']} of the project {identity['project_id']}"


def _ping_across_nodes(demo: Demo) -> Iterator[str]:
    mtu = demo.networks["red"]["mtu"]
    for sender, receiver in (("red-web", "red-db"), ("blue-web", "blue-db")):
        answered = pings(demo.lab.host(sender), demo.address(receiver), size=mtu, tries=50)
        _require(answered, f"{receiver} did not answer {sender}")
        yield f"{sender} -> {receiver} ({demo.address(receiver)}), {mtu} bytes: answered"


def _ping_another_tenant(demo: Demo) -> Iterator[str]:
    address = demo.address("blue-db")
    _require(not pings(demo.lab.host("red-web"), address), "blue-db answered another tenant's instance")
    yield f"red-web -> blue-db ({address}): no answer"


def _balance_load(demo: Demo) -> Iterator[str]:
    api, servers = demo.lab.api, ("red-web", "red-db")
    for name in servers:
        serve_own_name(demo.lab.host(name))
    pool = {
        "protocol": "HTTP",
        "lb_algorithm": "ROUND_ROBIN",
        "members": [{"name": name, "address": demo.address(name), "protocol_port": 80} for name in servers],
        "healthmonitor": {"type": "HTTP", "delay": 1, "timeout": 2, "max_retries": 1},
    }
    on_red = {"project_id": "red", "vip_network_id": demo.networks["red"]["id"], "vip_address": VIP}
    [group] = api.list("security_group", project_id="red")
    from_vip = {"protocol": "tcp", "port_range_min": 80, "port_range_max": 80, "remote_ip_prefix": VIP}
    api.create("security_group_rule", security_group_id=group["id"], direction="ingress", **from_vip)
    listener = {"protocol": "HTTP", "protocol_port": 80, "default_pool": pool}
    balancer = api.create("loadbalancer", name="front", listeners=[listener], **on_red)
    wait_until(
        lambda: api.get("loadbalancer", balancer["id"])["operating_status"] == "ONLINE", "the load balancer"
    )
    yield f"front: {VIP} on {api.get('port', balancer['vip_port_id'])['binding:host_id']} is ONLINE"
    answers = [fetch(demo.lab.host("red-web"), VIP) or "nobody" for _ in range(4)]
    _require(set(answers) == set(servers), f"the load balancer's answers came from {', '.join(answers)}")
    yield f"red-web -> http://{VIP}/ four times: answered by {', '.join(answers)}"


def _kill_controller_under_ping(demo: Demo) -> Iterator[str]:
    with RunningPing(demo.lab.host("red-web"), demo.address("red-db")) as ping:
        demo.lab.kill("controller1")
        yield "controller1 killed with SIGKILL"
        ping.carry_on(100)
        demo.lab.start("controller1")
        demo.lab.api.converge()
        yield "controller1 started again, and every node has converged"
        ping.carry_on()
    _require(not ping.lost, f"{ping.lost} of {ping.sent} pings were lost")
    yield f"{ping.sent} pings sent, {ping.lost} lost"


def _open_a_port(demo: Demo) -> Iterator[str]:
    api, client, address = demo.lab.api, demo.lab.host("blue-web"), demo.address("blue-db")
    group = api.create("security_group", name="db", project_id="blue")
    api.update("port", demo.ports["blue-db"]["id"], security_groups=[group["id"]])
    api.converge()
    with demo.lab.host("blue-db").entered():
        listener = socket.create_server((address, DATABASE_PORT))

    def connects() -> bool:
        with client.entered(), socket.socket() as caller:
            caller.settimeout(1)
            return caller.connect_ex((address, DATABASE_PORT)) == 0

    with listener:
        wait_until(lambda: not connects(), "blue-db to refuse a connection that no rule allows", 10)
        yield f"blue-web -> blue-db, TCP port {DATABASE_PORT}, in a group with no ingress rule: refused"
        rule = {"protocol": "tcp", "port_range_min": DATABASE_PORT, "port_range_max": DATABASE_PORT}
        [clients] = demo.ports["blue-web"]["security_groups"]
        api.create(
            "security_group_rule",
            security_group_id=group["id"],
            direction="ingress",
            remote_group_id=clients,
            **rule,
        )
        yield f"Rule added: TCP port {DATABASE_PORT} from blue's default group"
        wait_until(connects, "the new rule to let blue-web connect", 10)
        yield f"blue-web -> blue-db, TCP port {DATABASE_PORT}: connected"


def _reach_the_outside(demo: Demo) -> Iterator[str]:
    api, outside = demo.lab.api, str(UPSTREAM.ip)
    public = demo.networks["public"] = api.public_network()
    gateway = {"network_id": public["id"]}
    router = api.create("router", name="blue", project_id="blue", external_gateway_info=gateway)
    [subnet] = api.list("subnet", network_id=demo.networks["blue"]["id"])
    api.act("router", router["id"], "add_router_interface", subnet_id=subnet["id"])
    api.converge()
    address = router["external_gateway_info"]["external_fixed_ips"][0]["ip_address"]
    yield f"router blue: {SUBNET} inside, {address} on the external network"
    with demo.lab.outside.entered(), socket.create_server((outside, 0)) as listener:
        with demo.lab.host("blue-web").entered(), socket.socket() as caller:
            caller.settimeout(10)
            _require(caller.connect_ex(listener.getsockname()) == 0, "blue-web did not reach the outside")
            accepted, (seen, _) = listener.accept()
            accepted.close()
        _require(seen == address, f"the outside saw blue-web as {seen}")
    yield f"blue-web -> outside ({outside}), TCP: arrived from {seen}"


def _call_a_floating_ip(demo: Demo) -> Iterator[str]:
    api = demo.lab.api
    floating = api.create("floatingip", project_id="blue", floating_network_id=demo.networks["public"]["id"])
    address = floating["floating_ip_address"]
    _require(not pings(demo.lab.outside, address), f"{address} answered while it pointed at nothing")
    yield f"outside -> {address}, which points at nothing: no answer"
    api.update("floatingip", floating["id"], port_id=demo.ports["blue-web"]["id"])
    api.converge()
    _require(pings(demo.lab.outside, address, tries=50), f"blue-web did not answer at {address}")
    yield f"outside -> {address}, pointed at blue-web: answered"


def _inject_frames(demo: Demo) -> Iterator[str]:
    stray = demo.inject("red-web", "blue-db")
    demo.deliver("red-web", "red-db")  # it takes the same way, so the stray one has had its turn
    yield "red-web (hv1) -> red-db (hv2): delivered"
    _require(stray not in demo.lab.guests["blue-db"].delivered(), "blue-db got another tenant's frame")
    yield "red-web (hv1) -> blue-db (hv2): kept out"


def _inject_without_controller(demo: Demo) -> Iterator[str]:
    demo.lab.kill("controller1")
    demo.deliver("red-db", "red-web")
    yield "red-db (hv2) -> red-web (hv1), with controller1 killed: delivered"
    demo.lab.start("controller1")
    demo.lab.api.converge()


def _trace(demo: Demo, *question: str, exits: int) -> Iterator[str]:
    command = (demo.lab.plan.python, "-m", "controller.cli.main", "trace", *question)
    outcome = demo.lab.mgmt.run(*command, check=False)
    yield f"$ baryon trace {' '.join(question)}"
    yield from outcome.stdout.splitlines()
    _require(outcome.returncode == exits, f"the trace says otherwise than the packets. {outcome.stderr}")


def _trace_a_ping(demo: Demo) -> Iterator[str]:
    yield from _trace(demo, "red-web", "red-db", exits=0)


def _trace_a_refusal(demo: Demo) -> Iterator[str]:
    yield from _trace(demo, "blue-web", "blue-db", "tcp/22", exits=1)


STEPS = (
    DemoStep("Create two tenants' networks, with the same addresses", _create_networks),
    DemoStep("Plug instances into them", _plug_guests),
    DemoStep("Ask DHCP, DNS and metadata", _use_network_services, needs="packets"),
    DemoStep("Ping across nodes", _ping_across_nodes, needs="packets"),
    DemoStep("Ping the other tenant", _ping_another_tenant, needs="packets"),
    DemoStep("Reach two web servers through a load balancer", _balance_load, needs="packets"),
    DemoStep("Refuse a connection, then allow it with a security group rule", _open_a_port, needs="packets"),
    DemoStep("Add a router, and reach the outside through source NAT", _reach_the_outside, needs="packets"),
    DemoStep("Call an instance from the outside by a floating IP", _call_a_floating_ip, needs="packets"),
    DemoStep("Kill the controller under a running ping", _kill_controller_under_ping, needs="packets"),
    DemoStep("Inject frames on one node and read them on another", _inject_frames, needs="sandbox"),
    DemoStep("Do it again without a controller", _inject_without_controller, needs="sandbox"),
    DemoStep("Ask why a connection is refused", _trace_a_refusal, needs="packets"),
    DemoStep("Follow a packet and its reply through the installed flows", _trace_a_ping),
)


def tell(lab: Lab) -> Iterator[str]:
    """Play the steps that this lab can, yielding the lines to show."""
    demo = Demo(lab)
    for step in STEPS:
        if step.needs in (None, "sandbox" if lab.plan.sandbox else "packets"):
            yield f"\n{step.title}"
            yield from (f"  {line}" for line in step.play(demo))
        elif step.needs == "packets":
            yield f"\nSkipped, because real packets need root: {step.title}"
