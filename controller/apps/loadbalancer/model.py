"""Octavia's resources: a load balancer and its parts, and the flavors and zones that admins offer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal

from pydantic import Field

from controller.apps.loadbalancer import values as b
from controller.apps.loadbalancer import values_l7 as l7
from controller.apps.loadbalancer import values_tls as tls
from controller.apps.loadbalancer.values_tls import SecretName
from controller.model.declaration import NOBODY, USER, Holds, attribute, declare
from controller.model.port import RESERVING_OWNERS, tenant_service_owner
from controller.model.port_forwarding import TransportPort
from controller.model.quota import ListQuota, give_list_quota, give_quota
from controller.model.record import Record
from controller.model.resource import Bare, Resource
from controller.model.values import (
    BLANK_IS_NULL,
    NULL_IS_BLANK,
    NULL_IS_EMPTY,
    Cidr,
    Id,
    Integer,
    IpAddress,
    Text,
    null_is,
)

VIP_OWNER = tenant_service_owner("network:loadbalancer")
# Where Octavia itself runs beside Baryon, it keeps the port of a working VIP disabled.
RESERVING_OWNERS.add("Octavia")
# A further port, in a subnet of members that no router leads to.
BACKEND_OWNER = tenant_service_owner("network:loadbalancer_backend")
PENDING_CREATE, PENDING_UPDATE = "PENDING_CREATE", "PENDING_UPDATE"
ONLINE, OFFLINE, DEGRADED, DRAINING, NO_MONITOR = "ONLINE", "OFFLINE", "DEGRADED", "DRAINING", "NO_MONITOR"
MAX_LISTENERS, MAX_POOLS, MAX_MEMBERS = 50, 50, 500
MAX_POLICIES, MAX_RULES = 200, 50
# Of a load balancer. With the bound on each, this bounds what one request can cost.
MAX_REGEXES = 200
# Each costs haproxy a copy of the pool, with its own health checks.
MAX_USES_OF_A_POOL = 4
# The sum of its UDP listeners' limits. Each stream that is counted takes a flow.
MAX_COUNTED_STREAMS = 8000

# In a request, whole resources to create along with their parent. In a reply, `{"id": ...}` of each.
Nested = Annotated[tuple[dict[str, Any], ...], NULL_IS_EMPTY]
Flag = Annotated[bool, null_is(False)]


@dataclass(frozen=True, slots=True, kw_only=True)
class Balancing(Resource):
    """What a load balancer and all its parts have."""

    name: Annotated[Text, NULL_IS_BLANK] = attribute("", create=USER, update=USER, indexed=True)
    tags: b.Tags = attribute((), create=USER, update=USER)
    admin_state_up: Annotated[bool, null_is(True)] = attribute(True, create=USER, update=USER)
    status: str = attribute(PENDING_CREATE, api_name="provisioning_status")
    operating_status: str = attribute(OFFLINE)
    # Why either status is ERROR. Octavia has no such field.
    status_reason: str = attribute("")
    # Counts the changes asked for, so that a verdict on an earlier one is never taken for the latest.
    generation: int = attribute(0, read=NOBODY)


@dataclass(frozen=True, slots=True, kw_only=True)
class Offer(Bare):
    """Admins make it for the whole cloud."""

    project_id: str = attribute("", read=NOBODY)
    name: Annotated[Text, Field(min_length=1)] = attribute(create=USER, update=USER, required=True)


@declare("loadbalancer_flavor_profile", spoken="flavor profile")
class FlavorProfile(Offer):
    provider_name: b.Provider = attribute(create=USER, update=USER, required=True)
    flavor_data: b.Json = attribute(create=USER, update=USER, required=True)


@declare("loadbalancer_flavor", unique=(("name",),), spoken="flavor")
class Flavor(Offer):
    description: Annotated[Text, NULL_IS_BLANK] = attribute("", create=USER, update=USER)
    enabled: Annotated[bool, null_is(True)] = attribute(True, create=USER, update=USER)
    flavor_profile_id: Id = attribute(create=USER, required=True, references="loadbalancer_flavor_profiles")


@declare("loadbalancer_zone_profile", spoken="availability zone profile")
class ZoneProfile(Offer):
    provider_name: b.Provider = attribute(create=USER, update=USER, required=True)
    availability_zone_data: b.Json = attribute(create=USER, update=USER, required=True)


@declare("loadbalancer_zone", unique=(("name",),), spoken="availability zone")
class Zone(Offer):
    name: Annotated[Text, Field(pattern="^[^/]+$")] = attribute(create=USER, required=True)
    description: Annotated[Text, NULL_IS_BLANK] = attribute("", create=USER, update=USER)
    enabled: Annotated[bool, null_is(True)] = attribute(True, create=USER, update=USER)
    availability_zone_profile_id: Id = attribute(
        create=USER, required=True, references="loadbalancer_zone_profiles"
    )


@declare("loadbalancer", unique=(("vip_port_id",),), spoken="load balancer")
class LoadBalancer(Balancing):
    traced_as = "vip_port_id"
    vip_port_id: Id = attribute(create=USER, accepts=Id | None, references="ports")
    vip_network_id: Id = attribute(create=USER, accepts=Id | None)
    vip_subnet_id: Id = attribute(create=USER, accepts=Id | None)
    vip_address: IpAddress = attribute(create=USER, accepts=IpAddress | None)
    additional_vips: Annotated[tuple[b.Vip, ...], Field(max_length=10), NULL_IS_EMPTY] = attribute(
        (), create=USER
    )
    provider: b.Provider = attribute("baryon", create=USER)
    flavor_id: Annotated[Id | None, BLANK_IS_NULL] = attribute(
        None, create=USER, references="loadbalancer_flavors"
    )
    # A zone's name.
    availability_zone: Annotated[Text | None, BLANK_IS_NULL] = attribute(None, create=USER)
    # A port that the tenant brought is given back in the end, not deleted.
    borrows_port: bool = attribute(False, read=NOBODY)

    class Unstored:
        listeners: Annotated[Nested, Holds("listener")] = attribute(create=USER)
        pools: Annotated[Nested, Holds("pool")] = attribute(create=USER)
        # These two are the port's own.
        vip_sg_ids: Annotated[tuple[Id, ...], NULL_IS_EMPTY] = attribute(create=USER, update=USER)
        vip_qos_policy_id: Annotated[Id | None, BLANK_IS_NULL] = attribute(create=USER, update=USER)
        vip_vnic_type: str = attribute()

    @property
    def addresses(self) -> list[str]:
        return [self.vip_address, *(vip.ip_address for vip in self.additional_vips if vip.ip_address)]

    @property
    def ip_versions(self) -> set[int]:
        return {6 if ":" in address else 4 for address in self.addresses}


@dataclass(frozen=True, slots=True, kw_only=True)
class Part(Balancing):
    loadbalancer_id: Id = attribute(references="loadbalancers")


@dataclass(frozen=True, slots=True, kw_only=True)
class TlsEnd(Part):
    """A listener or a pool. Each of these is null while it speaks no TLS, unless a client has set it."""

    tls_ciphers: Annotated[tls.Ciphers | None, BLANK_IS_NULL] = attribute(None, create=USER, update=USER)
    tls_versions: tls.Versions | None = attribute(None, create=USER, update=USER)
    alpn_protocols: tls.Alpn | None = attribute(None, create=USER, update=USER)

    @property
    def secrets(self) -> list[SecretName]:
        raise NotImplementedError


def _secrets(**by_role: Sequence[str | None]) -> list[SecretName]:
    names = (SecretName.of(role, each) for role, references in by_role.items() for each in references if each)
    return list(dict.fromkeys(names))


@declare("listener", unique=(("loadbalancer_id", "protocol_port", "protocol"),))
class Listener(TlsEnd):
    part_of = ("loadbalancer_id",)
    loadbalancer_id: Id = attribute(create=USER, required=True, references="loadbalancers")
    protocol: b.ListenerProtocol = attribute(create=USER, required=True)
    protocol_port: TransportPort = attribute(create=USER, required=True)
    default_pool_id: Id | None = attribute(None, create=USER, update=USER, references="pools")
    connection_limit: b.ConnectionLimit = attribute(-1, create=USER, update=USER)
    allowed_cidrs: Annotated[tuple[Cidr, ...], Field(max_length=500), b.IN_ORDER, NULL_IS_EMPTY] = attribute(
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
    timeout_tcp_inspect: Annotated[b.Milliseconds, null_is(0)] = attribute(0, create=USER, update=USER)
    default_tls_container_ref: tls.Reference = attribute(None, create=USER, update=USER)
    sni_container_refs: tls.References = attribute((), create=USER, update=USER)
    client_authentication: tls.Authentication = attribute("NONE", create=USER, update=USER)
    client_ca_tls_container_ref: tls.Reference = attribute(None, create=USER, update=USER)
    client_crl_container_ref: tls.Reference = attribute(None, create=USER, update=USER)
    hsts_max_age: Integer | None = attribute(None, create=USER, update=USER)
    hsts_include_subdomains: Flag = attribute(False, create=USER, update=USER)
    hsts_preload: Flag = attribute(False, create=USER, update=USER)

    class Unstored:
        loadbalancers: Annotated[Nested, Holds("loadbalancer")] = attribute()
        default_pool: Annotated[dict[str, Any] | None, Holds("pool")] = attribute(create=USER, read=NOBODY)
        l7policies: Annotated[Nested, Holds("l7policy")] = attribute(create=USER)

    @property
    def reads_http(self) -> bool:
        return self.protocol in ("HTTP", "TERMINATED_HTTPS")

    @property
    def terminates_tls(self) -> bool:
        return bool(self.default_tls_container_ref or self.sni_container_refs)

    @property
    def secrets(self) -> list[SecretName]:
        """The default certificate is first."""
        return _secrets(
            identity=(self.default_tls_container_ref, *self.sni_container_refs),
            ca=[self.client_ca_tls_container_ref],
            crl=[self.client_crl_container_ref],
        )

    @property
    def transport(self) -> str:
        return "UDP" if self.protocol == "UDP" else "TCP"

    @property
    def use_of_pool(self) -> tuple[bool, int, int]:
        """Listeners with the same one share their pool's servers."""
        return self.reads_http, self.timeout_member_connect, self.timeout_member_data


@declare("pool")
class Pool(TlsEnd):
    part_of = ("loadbalancer_id",)
    loadbalancer_id: Id = attribute(create=USER, accepts=Id | None, references="loadbalancers")
    protocol: b.PoolProtocol = attribute(create=USER, required=True)
    lb_algorithm: b.Algorithm = attribute(create=USER, update=USER, required=True)
    session_persistence: b.Persistence | None = attribute(None, create=USER, update=USER)
    tls_enabled: Flag = attribute(False, create=USER, update=USER)
    tls_container_ref: tls.Reference = attribute(None, create=USER, update=USER)
    ca_tls_container_ref: tls.Reference = attribute(None, create=USER, update=USER)
    crl_container_ref: tls.Reference = attribute(None, create=USER, update=USER)

    class Unstored:
        listener_id: Id | None = attribute(create=USER, read=NOBODY)
        loadbalancers: Annotated[Nested, Holds("loadbalancer")] = attribute()
        listeners: Annotated[Nested, Holds("listener")] = attribute()
        members: Annotated[Nested, Holds("member")] = attribute(create=USER)
        healthmonitor: Annotated[dict[str, Any] | None, Holds("healthmonitor")] = attribute(
            create=USER, read=NOBODY
        )
        healthmonitor_id: str | None = attribute()

    @property
    def secrets(self) -> list[SecretName]:
        return _secrets(
            identity=[self.tls_container_ref], ca=[self.ca_tls_container_ref], crl=[self.crl_container_ref]
        )

    @property
    def uses_cookies(self) -> bool:
        return self.session_persistence is not None and self.session_persistence.type != "SOURCE_IP"


@declare("member", unique=(("pool_id", "address", "protocol_port"),))
class Member(Part):
    part_of = ("loadbalancer_id",)
    pool_id: Id = attribute(references="pools")
    address: IpAddress = attribute(create=USER, required=True, accepts=b.MemberAddress)
    protocol_port: TransportPort = attribute(create=USER, required=True)
    subnet_id: Id | None = attribute(None, create=USER)
    weight: b.Weight = attribute(1, create=USER, update=USER)
    backup: Flag = attribute(False, create=USER, update=USER)
    monitor_address: IpAddress | None = attribute(
        None, create=USER, update=USER, accepts=b.MemberAddress | None
    )
    monitor_port: TransportPort | None = attribute(None, create=USER, update=USER)
    # By field, an address as it was typed, if that differs. Terraform compares the text.
    spellings: dict[str, Any] = attribute({}, read=NOBODY)

    class Unstored:
        request_sriov: Annotated[Literal[False], null_is(False)] = attribute(create=USER, read=NOBODY)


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


@declare("l7policy", "l7policies", spoken="L7 policy")
class L7Policy(Part):
    part_of = ("loadbalancer_id",)
    listener_id: Id = attribute(create=USER, required=True, references="listeners")
    action: l7.Action = attribute(create=USER, update=USER, required=True)
    # A listener's are numbered from 1, with no gap.
    position: l7.Position = attribute(l7.LAST, create=USER, update=USER)
    redirect_pool_id: Annotated[Id | None, BLANK_IS_NULL] = attribute(
        None, create=USER, update=USER, references="pools"
    )
    redirect_url: l7.Url = attribute(None, create=USER, update=USER)
    redirect_prefix: l7.Url = attribute(None, create=USER, update=USER)
    redirect_http_code: l7.RedirectCode | None = attribute(None, create=USER, update=USER)

    class Unstored:
        rules: Annotated[Nested, Holds("l7rule")] = attribute(create=USER)
        redirect_pool: Annotated[dict[str, Any] | None, Holds("pool")] = attribute(create=USER, read=NOBODY)


@declare("l7rule", spoken="L7 rule")
class L7Rule(Part):
    part_of = ("loadbalancer_id",)
    l7policy_id: Id = attribute(references="l7policies")
    type: l7.RuleType = attribute(create=USER, update=USER, required=True)
    compare_type: l7.Comparison = attribute(create=USER, update=USER, required=True)
    # Which header, cookie or field.
    subject: l7.Key = attribute(None, api_name="key", create=USER, update=USER)
    value: l7.Value = attribute(create=USER, update=USER, required=True)
    invert: Flag = attribute(False, create=USER, update=USER)


PARTS: tuple[type[Part], ...] = (Listener, Pool, Member, HealthMonitor, L7Policy, L7Rule)

# Octavia leaves these unbounded.
give_quota(LoadBalancer, 20)
give_quota(Listener, 200)
give_quota(Pool, 200)
give_quota(Member, 2000)
give_quota(HealthMonitor, 200)
give_quota(L7Policy, 500)
give_quota(L7Rule, 1000)
give_list_quota("sni_certificate", ListQuota(Listener, "sni_container_refs", "listener"), 500)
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
    # By listener, in order; and by policy.
    policies: dict[str, list[L7Policy]]
    rules: dict[str, list[L7Rule]]

    def has(self, part_id: str) -> bool:
        parts = chain(self.listeners, self.pools.values(), *self.rules.values())
        return any(part_id == each.id for each in parts)

    def open_listeners(self) -> list[Listener]:
        return [each for each in self.listeners if each.admin_state_up and self.balancer.admin_state_up]

    def pool_behind(self, listener: Listener) -> Pool | None:
        pool = self.pools.get(listener.default_pool_id or "")
        return pool if pool and pool.admin_state_up else None

    def in_flows(self, listener: Listener) -> bool:
        """Whether the switches balance it. They cannot count connections, so a TCP limit needs haproxy."""
        pool = self.pools.get(listener.default_pool_id or "")
        if listener.protocol != "TCP" or pool is None or listener.connection_limit > 0:
            return listener.protocol == "UDP"
        return (pool.protocol, pool.lb_algorithm) == ("TCP", "SOURCE_IP_PORT") and not pool.tls_enabled

    def pools_behind(self, listener: Listener) -> list[Pool]:
        """Every enabled pool that it can send to."""
        redirects = (policy.redirect_pool_id for policy, _ in self.working_policies(listener))
        pools = (self.pools[id_] for id_ in dict.fromkeys((listener.default_pool_id, *redirects)) if id_)
        return [pool for pool in pools if pool.admin_state_up]

    def working_policies(self, listener: Listener) -> Iterator[tuple[L7Policy, list[L7Rule]]]:
        """Each with its enabled rules. As in Octavia, one with none or with a disabled pool does nothing."""
        for policy in self.policies.get(listener.id, ()):
            rules = [rule for rule in self.rules.get(policy.id, ()) if rule.admin_state_up]
            pool = self.pools.get(policy.redirect_pool_id or "")
            if policy.admin_state_up and rules and (pool is None or pool.admin_state_up):
                yield policy, rules

    def enabled_settings(self) -> list[Part]:
        """The enabled monitors, policies and rules, which have no health of their own."""
        parts = chain[Part](self.monitors.values(), *self.policies.values(), *self.rules.values())
        return [each for each in parts if each.admin_state_up and self.balancer.admin_state_up]

    def working_monitor(self, pool: Pool) -> HealthMonitor | None:
        monitor = self.monitors.get(pool.id)
        return monitor if monitor and monitor.admin_state_up else None
