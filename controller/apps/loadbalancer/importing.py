"""How Octavia's load balancers are imported."""

from collections.abc import Sequence
from dataclasses import replace

from controller.apps.loadbalancer.model import VIP_OWNER, HealthMonitor, Listener, LoadBalancer, Member, Pool
from controller.importing.inventory import OBSTACLE, Inventory
from controller.importing.step import Step
from controller.model.errors import Conflict
from controller.model.floatingip import FloatingIp
from controller.model.port import Port
from controller.services.service import Context
from controller.services.validation import Values


def translate(inventory: Inventory) -> None:
    ports = {port["id"]: port for port in inventory.of("port")}
    for port in ports.values():
        if port.get("device_owner") == VIP_OWNER:  # of another Baryon. Its load balancer takes it again
            port["device_owner"] = ""
    names = {group["id"]: group.get("name") for group in inventory.of("security_group")}
    for balancer in inventory.of("loadbalancer"):
        balancer.pop("provider", None)
        balancer["additional_vips"] = [
            {name: vip[name] for name in ("subnet_id", "ip_address")}
            for vip in balancer.get("additional_vips") or ()
        ]
        # Octavia's own group says what the listeners say.
        port = ports.get(balancer["vip_port_id"], {})
        groups = port.get("security_groups", ()) if port.get("device_owner") else ()
        if any(names.get(group) != f"lb-{balancer['id']}" for group in groups):
            balancer[OBSTACLE] = "Its VIP has a security group, and a VIP of Baryon's has none."
    for kind, parent in (("listener", "loadbalancer"), ("pool", "loadbalancer"), ("healthmonitor", "pool")):
        for part in inventory.of(kind):
            for each in part.get(f"{parent}s", ()):
                part[f"{parent}_id"] = each["id"]
    for pool in inventory.of("pool"):
        if persistence := pool.get("session_persistence"):
            pool["session_persistence"] = {name: value for name, value in persistence.items() if value}


class _OctaviaStep(Step):
    service_type = "load-balancer"
    ignored = ("vip_vnic_type", "tls_ciphers", "tls_versions", "alpn_protocols")


class Balancers(_OctaviaStep):
    model = LoadBalancer
    before = (FloatingIp,)
    restrictions = ("vip_sg_ids",)
    dispensable = ("flavor_id", "availability_zone")
    refers = ("vip_network_id", "vip_subnet_id")

    def create(self, context: Context, requests: Sequence[Values]) -> None:
        """Each takes over the port that holds its addresses, which Octavia keeps disabled."""
        ports, service = context.service(Port), context.service(LoadBalancer)
        for values in requests:
            port = ports.get(values.get("vip_port_id") or "")
            if values["id"] not in port.device_id:
                raise Conflict("PortInUse", f"Its VIP's port {port.id} belongs to {port.device_id!r}.")
            groups = port.security_groups if port.admin_state_up and not port.device_owner else ()
            ports.save(
                port,
                replace(port, device_owner="", device_id="", admin_state_up=True, security_groups=groups),
            )
            new = service.add(**values)
            service.save(new, replace(new, borrows_port=not port.name.endswith(f"lb-{new.id}")))


class Listeners(_OctaviaStep):
    model = Listener
    filters = closes = True
    dispensable = ("default_pool_id",)


class Pools(_OctaviaStep):
    model = Pool


class Members(_OctaviaStep):
    model = Member
    refers = ("subnet_id",)


class Monitors(_OctaviaStep):
    model = HealthMonitor


STEPS = (Balancers, Listeners, Pools, Members, Monitors)
