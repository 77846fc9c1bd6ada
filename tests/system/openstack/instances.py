"""A member's instances: what Nova says of them, and what packets show."""

import json
import socket
import time
from contextlib import suppress

import httpx

from controller.lab.ping import pings
from controller.lab.plan import METADATA_ADDRESS
from controller.lab.waiting import wait_until
from stack.cloud import FLAVOR, IMAGE

# The first that takes a host name with dots.
MICROVERSION = "2.94"
# A member's GROUP lets in the first two. Every instance listens on the last two.
ECHO, WEB, TELNET = 7, 80, 23
GROUP = "web"
SECONDS = 240
_HTTP = httpx.Client(timeout=SECONDS)


def nova(user, method, path, body=None):
    reply = user.compute.request(path, method, json=body, microversion=MICROVERSION)
    assert reply.ok, f"{method} {path} got {reply.status_code}: {reply.text}"
    return reply.json() if reply.content else None


def eventually(condition, what):
    """Asks at most once a second: each question takes the services' time from the work that is awaited."""
    return wait_until(lambda: condition() or time.sleep(1), what, SECONDS)


def accepts(address, port):
    with suppress(OSError), socket.create_connection((address, port), 2):
        return True
    return False


class Instance:
    def __init__(self, cloud, member, name, **fields):
        self.cloud, self.member, self.name = cloud, member, name
        image, flavor = member.image.find_image(IMAGE), member.compute.find_flavor(FLAVOR)
        server = {
            "name": name,
            "imageRef": image.id,
            "flavorRef": flavor.id,
            "security_groups": [{"name": GROUP}],
        }
        hints = {"os:scheduler_hints": fields.pop("hints", {})}
        self.id = nova(member, "POST", "/servers", {"server": server | fields, **hints})["server"]["id"]
        self.path = f"/servers/{self.id}"
        self.floating_ip = None

    def show(self):
        """As an admin, since a member is not told the host."""
        return nova(self.cloud.admin, "GET", self.path)["server"]

    @property
    def node(self):
        return self.cloud.computes[self.show()["OS-EXT-SRV-ATTR:host"]]

    @property
    def ports(self):
        return list(self.cloud.admin.network.ports(device_id=self.id))

    @property
    def address(self):
        """On the first card."""
        return self.member.network.get_ip(self.floating_ip).fixed_ip_address

    @property
    def public_address(self):
        return self.floating_ip.floating_ip_address

    def act(self, action, body=None, *, until="ACTIVE", by=None):
        nova(by or self.member, "POST", f"{self.path}/action", {action: body})
        self.wait_for(until)

    def wait_for(self, status):
        def settled():
            server = self.show()
            assert server["status"] != "ERROR", server.get("fault")
            return server["status"] == status and not server["OS-EXT-STS:task_state"]

        eventually(settled, f"{self.name} to be {status}")

    def finish_booting(self, peer=None):
        self.wait_for("ACTIVE")
        self.publish()
        self.check(peer)
        return self

    def publish(self):
        (port,) = self.ports
        public = self.member.network.find_network("public")
        self.floating_ip = self.member.network.create_ip(floating_network_id=public.id, port_id=port.id)

    def wait_until_it_answers(self):
        eventually(lambda: accepts(self.public_address, WEB), f"{self.name} to answer")

    def try_to(self, script):
        """What the script printed in the instance, and whether it succeeded."""
        reply = _HTTP.post(f"http://{self.public_address}/cgi-bin/sh", content=script)
        output, _, status = reply.raise_for_status().text.rpartition("\n")
        return output.strip(), status == "0"

    def run(self, script):
        output, succeeded = self.try_to(script)
        assert succeeded, f"on {self.name}, `{script}` failed: {output}"
        return output

    def pings(self, address):
        return self.try_to(f"for try in 1 2 3 4 5; do ping -c 1 -W 1 {address} && exit; done; false")[1]

    @property
    def boot_id(self):
        return self.run("cat /proc/sys/kernel/random/boot_id")

    def lease(self, card="eth0"):
        eventually(lambda: self.try_to(f"test -s /tmp/lease-{card}")[1], f"a lease on {card}")
        return dict(line.split("=", 1) for line in self.run(f"cat /tmp/lease-{card}").splitlines())

    def metadata(self, page="meta_data.json"):
        return json.loads(self.run(f"wget -qO- http://{METADATA_ADDRESS}/openstack/latest/{page}"))

    def check(self, peer=None):
        """Nova, Baryon and the switches agree on where it is, and packets pass or not as its group says."""
        self.wait_until_it_answers()
        node, ports = self.node, self.ports
        assert ports
        for port in ports:
            self._wait_until_only_on(node, port)
        assert pings(self.cloud.mgmt, self.public_address, tries=50)
        assert self.try_to(f"nc 127.0.0.1 {TELNET}")[1]
        assert not accepts(self.public_address, TELNET)
        assert self.metadata()["uuid"] == self.id
        if peer:
            size = self.run(f"wget -qO- --post-data 'cat /bin/busybox' http://{peer.name}/cgi-bin/sh | wc -c")
            assert int(size) > int(self.run("wc -c </bin/busybox"))
            assert peer.pings(self.address)

    def _wait_until_only_on(self, node, port):
        network = self.cloud.admin.network

        def placed():
            now = network.get_port(port)
            bindings = network.get(f"/ports/{port.id}/bindings").json()["bindings"]
            return (
                (now.status, now.binding_host_id) == ("ACTIVE", node.name)
                and "migrating_to" not in now.binding_profile
                and [each["host"] for each in bindings] == [node.name]
                and plugged_on(self.cloud, port) == [node.name]
            )

        eventually(placed, f"port {port.id} to be ACTIVE on {node} alone")

    def delete(self):
        if self.floating_ip:
            self.member.network.delete_ip(self.floating_ip)
        self.member.compute.delete_server(self.id)
        eventually(lambda: self.member.compute.get(self.path).status_code == 404, f"{self.name} to go")


def plugged_on(cloud, port):
    find = "--bare", "--columns=name", "find", "Interface", f"external_ids:iface-id={port.id}"
    return [
        node.name
        for node in cloud.computes.values()
        if node.ovs.database.server_pid() and node.ovs.vsctl(*find)
    ]


def flows(node):
    """All but those that the switch has learned."""
    dumps = (node.ovs.ofctl("--no-stats", "dump-flows", name) for name in node.ovs.vsctl("list-br").split())
    return {line for dump in dumps for line in dump.splitlines() if "cookie=0xbb" not in line}
