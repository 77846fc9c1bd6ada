"""The requests of Kubernetes' OpenStack cloud controller, in its order and with its default settings.

Read from `pkg/openstack/loadbalancer.go` of kubernetes/cloud-provider-openstack, commit c453fb7.
"""

from dataclasses import dataclass

from controller.lab.waiting import wait_until

_LBAAS = "/load-balancer/v2.0/lbaas"
_TIMEOUTS = {
    "timeout_client_data": 50000,
    "timeout_member_connect": 5000,
    "timeout_member_data": 50000,
    "timeout_tcp_inspect": 0,
}


@dataclass
class Service:
    name: str
    # Each is a protocol, a port and a node port.
    ports: list
    source_ranges: tuple = ("0.0.0.0/0",)
    # Set under `externalTrafficPolicy: Local`.
    health_check_node_port: int = 0
    # The annotations `enable-health-monitor` and `load-balancer-id`.
    monitored: bool = False
    balancer_id: str = ""

    @property
    def tag(self):
        return f"kube_service_kubernetes_default_{self.name}"


class CloudController:
    def __init__(self, api, subnet_id, public_id):
        """`nodes` has each node's address by its name."""
        self._api, self._subnet_id, self._public_id, self.nodes = api, subnet_id, public_id, {}
        versions = [each["id"] for each in api.call("GET", "/load-balancer/")["versions"]]
        # It asks for source ranges from 2.12, and for HTTP checks of UDP members from 2.16.
        assert tuple(map(int, versions[-1].lstrip("v").split("."))) >= (2, 16)

    def ensure(self, service):
        """Returns the Service's external address."""
        is_new = not (service.balancer_id or self._list("loadbalancers", name=service.tag))
        if is_new:
            service.balancer_id = self._create(service)
        balancer = self._await_active(service)
        held = {(each["protocol"], each["protocol_port"]): each for each in self._listeners(service)}
        for number, port in enumerate(() if is_new else service.ports):
            self._ensure_port(service, number, port, held.pop(port[:2], None))
        for listener in () if is_new else held.values():
            if service.tag in listener["tags"]:
                self._delete_listener(service, listener)
        if service.tag not in balancer["tags"]:
            tags = [*balancer["tags"], service.tag]
            self._change(service, "PUT", f"loadbalancers/{balancer['id']}", loadbalancer={"tags": tags})
        [floating] = self._api.list("floatingip", port_id=balancer["vip_port_id"]) or [
            self._api.create(
                "floatingip",
                floating_network_id=self._public_id,
                port_id=balancer["vip_port_id"],
                description=f"Floating IP for Kubernetes external service default/{service.name}",
            )
        ]
        return floating["floating_ip_address"]

    def delete(self, service):
        balancer = self._await_active(service)
        if others := [tag for tag in balancer["tags"] if tag != service.tag]:
            for listener in self._listeners(service):
                if service.tag in listener["tags"]:
                    self._delete_listener(service, listener)
            self._change(service, "PUT", f"loadbalancers/{balancer['id']}", loadbalancer={"tags": others})
            return
        for floating in self._api.list("floatingip", port_id=balancer["vip_port_id"]):
            self._api.delete("floatingip", floating["id"])
        self._api.call("DELETE", f"{_LBAAS}/loadbalancers/{balancer['id']}", cascade="true")

    def _create(self, service):
        listeners = []
        for number, port in enumerate(service.ports):
            pool = self._pool(service, number, port) | {"members": self._members(service, port)}
            if service.monitored:
                pool["healthmonitor"] = self._monitor(service, number, port)
            listeners.append(self._listener(service, number, port) | {"default_pool": pool})
        body = {
            "name": service.tag,
            "description": f"Kubernetes external service default/{service.name} from cluster kubernetes",
            "provider": "amphora",
            "tags": [service.tag],
            "vip_subnet_id": self._subnet_id,
            "listeners": listeners,
        }
        return self._api.call("POST", f"{_LBAAS}/loadbalancers", {"loadbalancer": body})["loadbalancer"]["id"]

    def _ensure_port(self, service, number, port, listener):
        if listener is None:
            body = self._listener(service, number, port) | {"loadbalancer_id": service.balancer_id}
            listener = self._change(service, "POST", "listeners", listener=body)["listener"]
        elif set(listener["allowed_cidrs"] or ()) != set(service.source_ranges):
            ranges = {"allowed_cidrs": list(service.source_ranges)}
            self._change(service, "PUT", f"listeners/{listener['id']}", listener=ranges)
        # It would send these again on every pass if they came back changed.
        assert (_TIMEOUTS | {"connection_limit": -1}).items() <= listener.items()
        if (pool := self._pool_of(service, listener)) is None:
            body = self._pool(service, number, port) | {"listener_id": listener["id"]}
            pool = self._change(service, "POST", "pools", pool=body)["pool"]
        path, wanted = f"pools/{pool['id']}/members", self._members(service, port)
        if _compared(self._list(path)) != _compared(wanted):
            self._change(service, "PUT", path, members=wanted)
            assert _compared(self._list(path)) == _compared(wanted)
        monitor = self._monitor(service, number, port) | {"pool_id": pool["id"]}
        if pool["healthmonitor_id"]:
            path = f"healthmonitors/{pool['healthmonitor_id']}"
            held = self._api.call("GET", f"{_LBAAS}/{path}")["healthmonitor"]
            if service.monitored and held["type"] == monitor["type"]:
                return
            self._change(service, "DELETE", path)
        if service.monitored:
            self._change(service, "POST", "healthmonitors", healthmonitor=monitor)

    def _delete_listener(self, service, listener):
        if pool := self._pool_of(service, listener):
            self._change(service, "DELETE", f"pools/{pool['id']}")
        self._change(service, "DELETE", f"listeners/{listener['id']}")

    def _listener(self, service, number, port):
        return _TIMEOUTS | {
            "name": f"listener_{number}_{service.tag}",
            "protocol": port[0],
            "protocol_port": port[1],
            "connection_limit": -1,
            "tags": [service.tag],
            "allowed_cidrs": list(service.source_ranges),
        }

    def _pool(self, service, number, port):
        return {"name": f"pool_{number}_{service.tag}", "protocol": port[0], "lb_algorithm": "ROUND_ROBIN"}

    def _members(self, service, port):
        checked = service.health_check_node_port if service.monitored else 0
        return [
            {"name": name, "address": address, "protocol_port": port[2], "subnet_id": self._subnet_id}
            | ({"monitor_port": checked} if checked else {})
            for name, address in self.nodes.items()
        ]

    def _monitor(self, service, number, port):
        kind = {"type": "UDP-CONNECT" if port[0] == "UDP" else "TCP"}
        if service.health_check_node_port:
            kind = {"type": "HTTP", "url_path": "/healthz", "http_method": "GET", "expected_codes": "200"}
        timing = {"delay": 5, "timeout": 3, "max_retries": 1, "max_retries_down": 3}
        return {"name": f"monitor_{number}_{service.tag}"} | kind | timing

    def _listeners(self, service):
        return self._list("listeners", loadbalancer_id=service.balancer_id)

    def _pool_of(self, service, listener):
        pools = self._list("pools", loadbalancer_id=service.balancer_id)
        return next((pool for pool in pools if {"id": listener["id"]} in pool["listeners"]), None)

    def _list(self, path, **query):
        return self._api.call("GET", f"{_LBAAS}/{path}", **query)[path.rpartition("/")[2]]

    def _change(self, service, method, path, **body):
        reply = self._api.call(method, f"{_LBAAS}/{path}", body or None)
        self._await_active(service)
        return reply

    def _await_active(self, service):
        def active():
            balancer = self._api.call("GET", f"{_LBAAS}/loadbalancers/{service.balancer_id}")["loadbalancer"]
            assert balancer["provisioning_status"] != "ERROR", "the cloud controller would delete it"
            return balancer["provisioning_status"] == "ACTIVE" and balancer

        return wait_until(active, "the load balancer to be ACTIVE")


def _compared(members):
    fields = "name", "address", "protocol_port", "monitor_port"
    return {tuple(member.get(name) for name in fields) for member in members}
