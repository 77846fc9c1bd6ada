"""What the shims run for the tenant: name servers that its guests were told of once, and a load balancer."""

import socket
import struct
from contextlib import suppress

from chaos.tenant import WEB_PORT, Tenant
from controller.lab.api import Api
from controller.lab.waiting import wait_until
from controller.lab.web import fetch, serve_own_name

_ONE_QUESTION, _INTERNET_ADDRESS = struct.pack("!4xH6x", 1), struct.pack("!HH", 1, 1)
_ANSWER_SECONDS = 0.2


class Services:
    def __init__(self, api: Api, tenant: Tenant) -> None:
        (self._member_address, self._member), *_ = tenant.guests.items()
        self._network_id = tenant.networks[0]["id"]
        self._client = next(guest for guest in tenant.guests.values() if guest.node.name == "hv3")
        serve_own_name(self._member)
        members = [{"address": self._member_address, "protocol_port": WEB_PORT}]
        pool = {"protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": members}
        listener = {"protocol": "TCP", "protocol_port": WEB_PORT, "default_pool": pool}
        self._vip = api.create("loadbalancer", vip_network_id=self._network_id, listeners=[listener])[
            "vip_address"
        ]
        api.converge()
        self._name_servers = self._servers(api)

    def check(self, api: Api) -> list[str]:
        if (servers := self._servers(api)) != self._name_servers:
            return [f"the DHCP servers were at {self._name_servers}, and are at {servers}"]
        self.await_answers()
        return []

    def await_answers(self) -> None:
        wait_until(lambda: fetch(self._client, self._vip) == self._member.name, "the load balancer to answer")
        wait_until(lambda: all(map(self._resolves, self._name_servers)), "every name server to answer")

    def _servers(self, api: Api) -> list[str]:
        ports = api.list("port", network_id=self._network_id, device_owner="network:dhcp")
        return sorted(port["fixed_ips"][0]["ip_address"] for port in ports)

    def _resolves(self, server: str) -> bool:
        """A real resolver would wait for seconds after asking a server that is just moving."""
        labels = f"host-{self._member_address.replace('.', '-')}.".encode().split(b".")
        name = b"".join(bytes([len(label)]) + label for label in labels)
        with self._client.entered():
            asker = socket.socket(type=socket.SOCK_DGRAM)
        with asker, suppress(OSError):
            asker.settimeout(_ANSWER_SECONDS)
            asker.sendto(_ONE_QUESTION + name + _INTERNET_ADDRESS, (server, 53))
            return socket.inet_aton(self._member_address) in asker.recv(512)
        return False
