"""Octavia's resources: a load balancer, its listeners and pools, and a pool's members and health monitor."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field

from controller.apps.loadbalancer import values as b
from controller.apps.loadbalancer.values import only
from controller.model.declaration import NOBODY, USER, Holds, attribute, declare
from controller.model.port import tenant_service_owner
from controller.model.port_forwarding import TransportPort
from controller.model.quota import ListQuota, give_list_quota, give_quota
from controller.model.record import Record
from controller.model.resource import Resource
from controller.model.values import (
    AS_SET,
    NULL_IS_BLANK,
    NULL_IS_EMPTY,
    Cidr,
    Id,
    IpAddress,
    Tags,
    Text,
    null_is,
)

VIP_OWNER = tenant_service_owner("network:loadbalancer")
PENDING_CREATE, PENDING_UPDATE = "PENDING_CREATE", "PENDING_UPDATE"
ONLINE, OFFLINE, DEGRADED, DRAINING, NO_MONITOR = "ONLINE", "OFFLINE", "DEGRADED", "DRAINING", "NO_MONITOR"
MAX_LISTENERS, MAX_POOLS, MAX_MEMBERS = 50, 50, 500
# Each costs haproxy a copy of the pool, with its own health checks.
MAX_USES_OF_A_POOL = 4

# In a request, whole resources to create along with their parent. In a reply, `{"id": ...}` of each.
Nested = Annotated[tuple[dict[str, Any], ...], NULL_IS_EMPTY]


@dataclass(frozen=True, slots=True, kw_only=True)
class Balancing(Resource):
    """What all five have."""

    name: Annotated[Text, NULL_IS_BLANK] = attribute("", create=USER, update=USER, indexed=True)
    tags: Annotated[Tags, NULL_IS_EMPTY] = attribute((), create=USER, update=USER)
    admin_state_up: Annotated[bool, null_is(True)] = attribute(True, create=USER, update=USER)
    status: str = attribute(PENDING_CREATE, api_name="provisioning_status")
    operating_status: str = attribute(OFFLINE)
    # Why either status is ERROR. Octavia has no such field.
    status_reason: str = attribute("")
    # Counts the changes asked for, so that a verdict on an earlier one is never taken for the latest.
    generation: int = attribute(0, read=NOBODY)


@declare("loadbalancer", unique=(("vip_port_id",),), spoken="load balancer")
class LoadBalancer(Balancing):
    vip_port_id: Id = attribute(create=USER, accepts=Id | None, references="ports")
    vip_network_id: Id = attribute(create=USER, accepts=Id | None)
    vip_subnet_id: Id = attribute(create=USER, accepts=Id | None)
    vip_address: IpAddress = attribute(create=USER, accepts=IpAddress | None)
    additional_vips: Annotated[tuple[b.Vip, ...], Field(max_length=10), NULL_IS_EMPTY] = attribute(
        (), create=USER
    )
    provider: b.Provider = attribute("baryon", create=USER)
    # A port that the tenant brought is given back in the end, not deleted.
    borrows_port: bool = attribute(False, read=NOBODY)

    class Unstored:
        listeners: Annotated[Nested, Holds("listener")] = attribute(create=USER)
        pools: Annotated[Nested, Holds("pool")] = attribute(create=USER)
        flavor_id: Annotated[str | None, only(None, "flavors")] = attribute(create=USER)
        availability_zone: Annotated[str | None, only(None, "zones for load balancers")] = attribute(
            create=USER
        )

    @property
    def addresses(self) -> list[str]:
        return [self.vip_address, *(vip.ip_address for vip in self.additional_vips if vip.ip_address)]

    @property
    def ip_versions(self) -> set[int]:
        return {6 if ":" in address else 4 for address in self.addresses}


@dataclass(frozen=True, slots=True, kw_only=True)
class Part(Balancing):
    loadbalancer_id: Id = attribute(references="loadbalancers")


@declare("listener", unique=(("loadbalancer_id", "protocol_port", "protocol"),))
class Listener(Part):
    part_of = ("loadbalancer_id",)
    loadbalancer_id: Id = attribute(create=USER, required=True, references="loadbalancers")
    protocol: b.ListenerProtocol = attribute(create=USER, required=True)
    protocol_port: TransportPort = attribute(create=USER, required=True)
    default_pool_id: Id | None = attribute(None, create=USER, update=USER, references="pools")
    connection_limit: b.ConnectionLimit = attribute(-1, create=USER, update=USER)
    allowed_cidrs: Annotated[tuple[Cidr, ...], Field(max_length=500), AS_SET, NULL_IS_EMPTY] = attribute(
        (), create=USER, update=USER
    )
    insert_headers: b.Headers = attribute({}, create=USER, update=USER)
    timeout_client_data: Annotated[b.Milliseconds, null_is(50_000)] = attribute(
        50_000, create=USER, update=USER
    )
    timeout_member_connect: Annotated[b.Milliseconds, null_is(5000)] = attribute(
        5000, create=USER, update=USER
    )
    timeout_member_data: Annotated[b.Milliseconds, null_is(50_000)] = attribute(
        50_000, create=USER, update=USER
    )

    class Unstored:
        loadbalancers: Annotated[Nested, Holds("loadbalancer")] = attribute()
        default_pool: Annotated[dict[str, Any] | None, Holds("pool")] = attribute(create=USER, read=NOBODY)
        l7policies: Annotated[Nested, only((), "L7 policies")] = attribute(create=USER)
        timeout_tcp_inspect: Annotated[int, only(0, "content inspection"), null_is(0)] = attribute(
            create=USER, update=USER
        )
        default_tls_container_ref: Annotated[str | None, only(None, "TLS termination")] = attribute(
            create=USER, update=USER
        )
        sni_container_refs: Annotated[tuple[str, ...], only((), "TLS termination"), NULL_IS_EMPTY] = (
            attribute(create=USER, update=USER)
        )

    @property
    def transport(self) -> str:
        return "UDP" if self.protocol == "UDP" else "TCP"

    @property
    def use_of_pool(self) -> tuple[bool, int, int]:
        """Listeners with the same one share their pool's servers."""
        return self.protocol == "HTTP", self.timeout_member_connect, self.timeout_member_data


@declare("pool")
class Pool(Part):
    part_of = ("loadbalancer_id",)
    loadbalancer_id: Id = attribute(create=USER, accepts=Id | None, references="loadbalancers")
    protocol: b.PoolProtocol = attribute(create=USER, required=True)
    lb_algorithm: b.Algorithm = attribute(create=USER, update=USER, required=True)
    session_persistence: b.Persistence | None = attribute(None, create=USER, update=USER)

    class Unstored:
        listener_id: Id | None = attribute(create=USER, read=NOBODY)
        loadbalancers: Annotated[Nested, Holds("loadbalancer")] = attribute()
        listeners: Annotated[Nested, Holds("listener")] = attribute()
        members: Annotated[Nested, Holds("member")] = attribute(create=USER)
        healthmonitor: Annotated[dict[str, Any] | None, Holds("healthmonitor")] = attribute(
            create=USER, read=NOBODY
        )
        healthmonitor_id: str | None = attribute()
        tls_enabled: Annotated[bool, only(False, "TLS to members"), null_is(False)] = attribute(
            create=USER, update=USER
        )

    @property
    def uses_cookies(self) -> bool:
        return self.session_persistence is not None and self.session_persistence.type != "SOURCE_IP"


@declare("member", unique=(("pool_id", "address", "protocol_port"),))
class Member(Part):
    part_of = ("loadbalancer_id",)
    pool_id: Id = attribute(references="pools")
    address: b.MemberAddress = attribute(create=USER, required=True)
    protocol_port: TransportPort = attribute(create=USER, required=True)
    subnet_id: Id | None = attribute(None, create=USER)
    weight: b.Weight = attribute(1, create=USER, update=USER)
    backup: Annotated[bool, null_is(False)] = attribute(False, create=USER, update=USER)
    monitor_address: b.MemberAddress | None = attribute(None, create=USER, update=USER)
    monitor_port: TransportPort | None = attribute(None, create=USER, update=USER)


@declare("healthmonitor", unique=(("pool_id",),))
class HealthMonitor(Part):
    part_of = ("loadbalancer_id",)
    pool_id: Id = attribute(create=USER, required=True, references="pools")
    type: b.MonitorType = attribute(create=USER, required=True)
    delay: b.Seconds = attribute(create=USER, update=USER, required=True)
    timeout: b.Seconds = attribute(create=USER, update=USER, required=True)
    max_retries: b.Retries = attribute(create=USER, update=USER, required=True)
    max_retries_down: Annotated[b.Retries, null_is(3)] = attribute(3, create=USER, update=USER)
    http_method: b.HttpMethod | None = attribute(None, create=USER, update=USER)
    http_version: b.HttpVersion | None = attribute(None, create=USER, update=USER)
    url_path: b.UrlPath | None = attribute(None, create=USER, update=USER)
    expected_codes: b.StatusCodes | None = attribute(None, create=USER, update=USER)
    domain_name: b.DomainName | None = attribute(None, create=USER, update=USER)

    class Unstored:
        pools: Annotated[Nested, Holds("pool")] = attribute()


PARTS: tuple[type[Part], ...] = (Listener, Pool, Member, HealthMonitor)

# Octavia leaves these unbounded.
give_quota(LoadBalancer, 20)
give_quota(Listener, 200)
give_quota(Pool, 200)
give_quota(Member, 2000)
give_quota(HealthMonitor, 200)
give_list_quota("allowed_cidr", ListQuota(Listener, "allowed_cidrs", "listener"), 4000)


@declare("traffic")
class Traffic(Record):
    """What has passed through a listener, in every haproxy that it has had. The id is the listener's."""

    active_connections: int = 0
    total_connections: int = 0
    bytes_in: int = 0
    bytes_out: int = 0
    request_errors: int = 0
    # The haproxy that was read last, and its own counters then.
    process: str = ""
    readings: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Tree:
    """A load balancer with all of its parts."""

    balancer: LoadBalancer
    listeners: list[Listener]
    # The rest are by pool.
    pools: dict[str, Pool]
    members: dict[str, list[Member]]
    monitors: dict[str, HealthMonitor]

    def has(self, part_id: str) -> bool:
        return part_id in self.pools or any(part_id == each.id for each in self.listeners)

    def open_listeners(self) -> list[Listener]:
        return [each for each in self.listeners if each.admin_state_up and self.balancer.admin_state_up]

    def pool_behind(self, listener: Listener) -> Pool | None:
        pool = self.pools.get(listener.default_pool_id or "")
        return pool if pool and pool.admin_state_up else None

    def pools_behind(self, listener: Listener) -> list[Pool]:
        """Every enabled pool that it can send to."""
        return [pool] if (pool := self.pool_behind(listener)) else []

    def working_monitor(self, pool: Pool) -> HealthMonitor | None:
        monitor = self.monitors.get(pool.id)
        return monitor if monitor and monitor.admin_state_up else None
