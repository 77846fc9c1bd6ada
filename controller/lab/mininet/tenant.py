"""A project's resources, a line each. For any other kind there is `create`."""

from collections.abc import Sequence
from typing import Any

from controller.lab.api import ApiError, Resource
from controller.lab.errors import LabError
from controller.lab.mininet.cloud import Cloud
from controller.lab.mininet.parts import LabHost
from controller.lab.waiting import wait_until
from controller.lab.web import serve_own_name

_HTTP = 80


def _made(resource: Resource) -> Resource:
    if not isinstance(resource, dict):
        raise LabError(f"{resource!r} is no resource. Pass what the call that made it returned, not a name.")
    return resource


class Tenant:
    def __init__(self, cloud: Cloud, project: str) -> None:
        self._cloud, self._project = cloud, project

    def create(self, kind: str, /, **fields: Any) -> Resource:
        """`kind` and `fields` are as in the body of a request to the API."""
        given = {name: value for name, value in fields.items() if value is not None}
        try:
            return self._cloud.api.create(kind, project_id=self._project, **given)
        except ApiError as error:
            subject = f"{kind} {given['name']}" if "name" in given else kind
            raise LabError(f"The {subject} of {self._project} was refused: {error.message}") from None

    def network(self, name: str, cidr: str, **fields: Any) -> Resource:
        """With one IPv4 subnet of the same name."""
        network = self.create("network", name=name, **fields)
        self.create("subnet", name=name, network_id=network["id"], ip_version=4, cidr=cidr)
        return self._cloud.api.get("network", network["id"])

    def router(self, name: str, *networks: Resource, gateway: bool = False) -> Resource:
        """With a `gateway`, it leads to the host `outside`."""
        upstream = {"network_id": self._cloud.api.public_network()["id"]} if gateway else None
        router = self.create("router", name=name, external_gateway_info=upstream)
        for network in networks:
            for subnet in _made(network)["subnets"]:
                self._cloud.api.act("router", router["id"], "add_router_interface", subnet_id=subnet)
        return router

    def security_group(self, name: str) -> Resource:
        """It lets everything out, and nothing in."""
        return self.create("security_group", name=name)

    def allow(
        self, group: Resource, protocol: str, port: int | None = None, source: Resource | str = "0.0.0.0/0"
    ) -> Resource:
        """Let something into a group, from a prefix or from another group."""
        remote = (
            {"remote_ip_prefix": source} if isinstance(source, str) else {"remote_group_id": source["id"]}
        )
        rule = {"protocol": protocol, "port_range_min": port, "port_range_max": port, **remote}
        return self.create(
            "security_group_rule", security_group_id=_made(group)["id"], direction="ingress", **rule
        )

    def guest(
        self,
        name: str,
        network: Resource,
        on: str,
        address: str | None = None,
        groups: Sequence[Resource] = (),
    ) -> Resource:
        """Start a Mininet host that asks DHCP, on a new port of its name. Returns the port."""
        port = self.create(
            "port",
            name=name,
            dns_name=name,
            device_id=name,
            network_id=_made(network)["id"],
            fixed_ips=[{"ip_address": address}] if address else None,
            security_groups=[_made(group)["id"] for group in groups] or None,
        )
        self._cloud.plug(port["id"], on, name, dhcp=True)
        return port

    def web_server(self, guest: Resource) -> None:
        """Have a guest answer HTTP with its name."""
        host: LabHost = self._cloud.node(_made(guest)["name"])
        serve_own_name(host.place)

    def load_balancer(self, name: str, network: Resource, address: str, *guests: Resource) -> Resource:
        """Share HTTP out among guests, whose groups must let `address` in. Returns the VIP's port."""
        members = [
            {"name": port["name"], "address": port["fixed_ips"][0]["ip_address"], "protocol_port": _HTTP}
            for port in map(_made, guests)
        ]
        monitor = {"type": "HTTP", "delay": 2, "timeout": 2, "max_retries": 1}
        pool = {
            "protocol": "HTTP",
            "lb_algorithm": "ROUND_ROBIN",
            "members": members,
            "healthmonitor": monitor,
        }
        listener = {"protocol": "HTTP", "protocol_port": _HTTP, "default_pool": pool}
        made = self.create(
            "loadbalancer",
            name=name,
            vip_network_id=_made(network)["id"],
            vip_address=address,
            listeners=[listener],
        )

        def is_active() -> bool:
            status = self._cloud.api.get("loadbalancer", made["id"])["provisioning_status"]
            if status == "ERROR":
                raise LabError(f"The load balancer {name} is in ERROR. Is haproxy installed?")
            return bool(status == "ACTIVE")

        wait_until(is_active, f"the load balancer {name}")
        return self._cloud.api.get("port", made["vip_port_id"])

    def floating_ip(self, port: Resource, address: str | None = None) -> Resource:
        """In 203.0.113.0/24. The port's network needs a router with a gateway."""
        network = self._cloud.api.public_network()["id"]
        return self.create(
            "floatingip", floating_network_id=network, port_id=_made(port)["id"], floating_ip_address=address
        )
