"""Kea on the lab's outside host, and a subnet that takes its prefix from it."""

import json
from ipaddress import ip_address

from controller.lab.waiting import wait_until
from controller.pipeline.addresses import link_local
from tests.features.delegation.support import DELEGATED
from tests.features.routing.test_ipv6 import PREFIX, is_advertisement
from tests.support.routing import add_route

OUTSIDE = "2001:db8:ff::/64"


class Kea:
    def __init__(self, cloud):
        self._host = cloud.lab.outside
        self._server = self._host.processes / "kea"
        self._log = self._host.folder / "kea.log"
        cloud.cleanup.callback(self.stop)

    def serve(self, pool, length=64, valid=3600):
        """It starts afresh, with no leases. Clients renew every two seconds."""
        self.stop()
        self._log.unlink(missing_ok=True)
        prefix, _, pool_length = pool.partition("/")
        pools = [{"prefix": prefix, "prefix-len": int(pool_length), "delegated-len": length}]
        output = [{"output": str(self._log)}]
        configuration = {
            "interfaces-config": {"interfaces": ["eth0"]},
            "lease-database": {"type": "memfile", "persist": False},
            "server-id": {"type": "LL", "persist": False},
            "renew-timer": 2,
            "rebind-timer": valid - 2,
            "preferred-lifetime": valid - 1,
            "valid-lifetime": valid,
            "subnet6": [{"id": 1, "subnet": OUTSIDE, "interface": "eth0", "pd-pools": pools}],
            "loggers": [{"name": "kea-dhcp6", "severity": "INFO", "output_options": output}],
        }
        (file := self._host.folder / "kea.json").write_text(json.dumps({"Dhcp6": configuration}))
        folders = dict.fromkeys(("KEA_PIDFILE_DIR", "KEA_LOCKFILE_DIR"), str(self._host.folder))
        command = self._host.command("kea-dhcp6", "-c", str(file))
        self._server.start(command, folders, lambda: self.said("DHCP6_STARTED"))

    def stop(self):
        self._server.kill()
        (self._host.folder / "kea.kea-dhcp6.pid").unlink(missing_ok=True)

    def said(self, message):
        return self._log.read_text().count(f" {message} ") if self._log.exists() else 0

    def hears_renewal(self):
        before = self.said("DHCP6_PD_LEASE_RENEW")
        wait_until(lambda: self.said("DHCP6_PD_LEASE_RENEW") > before, "a renewal")


class Site:
    """An instance on hv3, whose router's external network has only IPv6."""

    def __init__(self, cloud, public=None):
        self.cloud, self.public, self.network = cloud, public or cloud.public(OUTSIDE), cloud.network()
        place = {"network_id": self.network.id, "project_id": self.network["project_id"]}
        self.subnet = cloud.create("subnet", **place, **DELEGATED)
        self.web = cloud.guest(self.network, on="hv3")
        self.web.host.netns.sysctl({"ipv6/conf/eth0/accept_dad": 0})

    def join(self):
        self.router = self.cloud.router(self.network, gateway=self.public)

    def route_from_outside(self, prefix):
        """As a router does that snoops on its DHCPv6 relay."""
        [port] = self.cloud.api.list("port", device_id=self.router.id, network_id=self.public.id)
        add_route(self.cloud, self.cloud.outside, prefix, f"{link_local(port['mac_address'])} dev eth0")

    @property
    def delegation(self):
        listed = self.cloud.api.call("GET", "/v2.0/prefix-delegations", subnet_id=self.subnet.id)
        return listed["prefix_delegations"][0]

    @property
    def cidr(self):
        return self.cloud.api.get("subnet", self.subnet.id)["cidr"]

    @property
    def addresses(self):
        return [each["ip_address"] for each in self.cloud.api.get("port", self.web.port.id)["fixed_ips"]]

    def says(self, status, words=""):
        def is_so():
            return (shown := self.delegation)["status"] == status and words in shown["status_reason"]

        wait_until(is_so, f"the delegation to be {status}: {words}")

    def gets(self, cidr):
        """Returns the instance's address, once it prefers that and no other."""
        wait_until(lambda: self.cidr == cidr, f"the subnet to be {cidr}")
        [address] = self.addresses
        wait_until(lambda: self.preferred() == [address], f"the instance to prefer {address}")
        return address

    def preferred(self):
        words = "ip", "-json", "-6", "address", "show", "scope", "global", "-deprecated", "-tentative"
        return [
            each["local"] for link in json.loads(self.web.run(*words)) for each in link["addr_info"] if each
        ]


def advertised(frame):
    """By prefix, its valid and preferred lifetimes."""
    found, rest = {}, frame[70:] if is_advertisement(frame) else b""
    while rest:
        if rest[0] == PREFIX:
            found[f"{ip_address(rest[16:32])}/{rest[2]}"] = (
                int.from_bytes(rest[4:8]),
                int.from_bytes(rest[8:12]),
            )
        rest = rest[8 * rest[1] :]
    return found
