"""The server's settings. A flag beats a BARYON_* variable, which beats the TOML file."""

import ipaddress
import json
import os
import re
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from controller.installed import installed
from controller.model.dhcp import DnsDomain
from controller.model.network import HIGHEST_SEGMENT_ID
from controller.model.quota import DEFAULT_LIMITS, Limit
from controller.model.values import ANY_CASE, BridgeName
from controller.settings_input import (
    database_url,
    plain_keys,
    read_file,
    read_variables,
    require_private,
    trimmed,
    words,
)
from controller.tls import CA, CERTIFICATE, KEY, accepting_nodes


class SettingsError(Exception):
    """A setting cannot be used. The message names it and the cause."""


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.host).is_loopback


@dataclass(frozen=True)
class SegmentRange:
    physical_network: str | None
    first: int
    last: int

    def __str__(self) -> str:
        return ":".join(str(part) for part in (self.physical_network, self.first, self.last) if part)


def _endpoint(value: object) -> Endpoint:
    host, _, port = str(value).strip().rpartition(":")
    host = "127.0.0.1" if host.lower() == "localhost" else host.removeprefix("[").removesuffix("]")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise ValueError(f"{value!r} is not HOST:PORT with a port from 1 to 65535")
    try:
        return Endpoint(str(ipaddress.ip_address(host)), int(port))
    except ValueError:
        raise ValueError(f"{host!r} is not an IP address") from None


def _origins(value: object) -> tuple[str, ...]:
    origins = tuple(item.lower().rstrip("/") for item in words(value))
    for origin in origins:
        if not re.fullmatch(r"\*|https?://[\w.:\[\]-]+", origin):
            raise ValueError(f"{origin!r} is not an origin, such as https://dashboard.example.org")
    return origins


def _plugins(value: object) -> tuple[str, ...]:
    names = {item.lower() for item in words(value)}
    if unknown := sorted(names - {"none", *installed()}):
        raise ValueError(f"{unknown[0]!r} is not installed. These are: {', '.join(installed())}")
    return tuple(sorted(names))


def _host_names(value: object) -> tuple[str, ...]:
    names = tuple(item.lower().removesuffix(".") for item in words(value))
    for name in names:
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"{name!r} is not a host name. Give it no port")
    return names


def _default_database() -> str:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return f"sqlite:///{state}/baryon/baryon.db"


_Address = Annotated[Endpoint, BeforeValidator(_endpoint)]
_Ranges = Annotated[tuple[SegmentRange, ...], NoDecode]
_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Plugins = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_plugins)]

_DEFAULT_PLUGINS = ("bgp", "firewall", "flavors", "metering", "qos", "trunk", "vpn")
# They decide what is stored, or what the nodes get, so a cloud's processes must agree on them.
_CLOUD_WIDE = re.compile(
    r"plugins|auth|follow_neutron|default_.*|tenant_network_type|.*_ranges|underlay_mtu|vxlan_port|.*_bridge"
    r"|dhcp_.*|dns_domain|metadata_address|connections_per_.*"
)
# After BARYON_, the variables that are the command line's, the shim's, the lab's or the tests'.
_NOT_SETTINGS = ("URL", "TOKEN", "CA", "PKI", "CONFIG", "(SHIM|LAB|TEST)(_.*)?")

# docs/reference/settings.md is made from the docstring below each setting.
_OPTIONS = SettingsConfigDict(env_ignore_empty=True, frozen=True)


class _Given(BaseSettings):
    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        """The variables come through `read_variables`."""
        return (sources["init_settings"],)


class PluginSettings(_Given):
    """The table [plugin.SECTION] of the file, beaten by BARYON_SECTION_* variables."""

    model_config = _OPTIONS.copy()
    section: ClassVar[str]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.model_config["env_prefix"] = f"BARYON_{cls.section.upper()}_"


_Own = TypeVar("_Own", bound=PluginSettings)


class Settings(_Given):
    model_config = _OPTIONS | SettingsConfigDict(env_prefix="BARYON_")

    database: Annotated[str, AfterValidator(database_url)] = Field(
        default_factory=_default_database, repr=False
    )
    """`sqlite:///PATH` or `postgresql://USER:PASSWORD@HOST/NAME`. The state folder defaults to
    `~/.local/state`."""
    api_only: bool = False
    """Serves only REST and gRPC, beside a controller on the same PostgreSQL."""
    rest: Annotated[_Address, NoDecode] = Endpoint("127.0.0.1", 9696)
    """Where the API listens."""
    grpc: Annotated[_Address, NoDecode] = Endpoint("127.0.0.1", 9697)
    """Where [gRPC](grpc.md) listens, for clients and, without TLS, for shims."""
    openflow: Annotated[_Address, NoDecode] = Endpoint("127.0.0.1", 6653)
    """Where the controller listens for switches."""
    advertised_openflow: Annotated[_Address | None, NoDecode] = None
    """What switches connect to, if not `openflow`. Required if that is `0.0.0.0` or `::`."""
    advertised_rest: str | None = None
    """The base URL in the API's links, if not the one that each request came to."""

    disabled_plugins: _Plugins = ()
    """The [plugins](../develop/plugins.md#switching-plugins-on) that are off. This beats `plugins`."""
    plugins: _Plugins = _DEFAULT_PLUGINS
    """The plugins that are on. A list adds to the default, unless `none` is in it."""
    allow_disabled_plugins_in_use: bool = False
    """Lets the controller run although a plugin that is off is attached to ports, networks or routers. They
    are then not filtered, limited or announced."""
    plugin: dict[str, dict[str, Any]] = Field(default={}, repr=False)
    """The plugins' own settings, as `[plugin.NAME]` tables."""

    auth: Annotated[Literal["none", "token", "keystone"], ANY_CASE] = "none"
    """How callers are [known](../operate/hardening.md#authentication). With `none`,
    every caller is an admin."""
    follow_neutron: bool = False
    """Runs [under a stock Neutron](../operate/neutron.md), whose driver alone writes its resources."""
    notify_nova: bool | None = None
    """Whether [Nova](../operate/keystone-and-nova.md#events) is sent its external events. Unset,
    it is with `auth = "keystone"`, unless Neutron sends them."""
    metrics_token: Annotated[str, Field(pattern=r"^[!-~]{16,255}$")] | None = Field(default=None, repr=False)
    """A secret of 16 or more characters that lets a [scraper](../operate/monitoring.md#scraping) read
    `/metrics`, and nothing else."""
    keystone_cache: float = Field(default=30, ge=0, le=3600)
    """Seconds for which Keystone's word on a token is kept."""
    allow_remote_without_auth: bool = False
    """Lets `rest` and `grpc` be other than loopback with `auth = "none"`."""
    tls: Path | None = None
    """A folder from `baryon pki controller`. Everything is then served with TLS."""
    shims: Annotated[_Address, NoDecode] = Endpoint("127.0.0.1", 9698)
    """Where shims connect under TLS. It is apart from `grpc` because only they must show a certificate."""
    allow_remote_without_tls: bool = False
    """Lets `rest`, `grpc` and `openflow` be other than loopback with no `tls`."""
    default_project: str = Field(default="default", min_length=1, max_length=255)
    """The project of a request that names none."""
    default_quota: Limit | None = None
    """The default [quota](../operate/quotas.md) of every kind of resource. -1 is no limit."""
    default_quotas: Annotated[dict[str, Limit], AfterValidator(plain_keys)] = {}
    """The default quotas of single resources, such as `{ port = 1000 }`. They beat `default_quota`."""
    project_share: float = Field(default=0.25, gt=0, le=1)
    """The [share](../operate/quotas.md#fair-shares) of a controller's time that
    one project's members may use."""
    max_page_size: int | None = Field(default=None, ge=1, le=2**31)
    """The most that one list returns, over REST and gRPC. The rest is on the next pages."""
    cors_origins: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_origins)] = ()
    """The origins of web pages that may call the API."""
    allowed_hosts: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_host_names)] = ()
    """With `auth = "none"`, the names by which the API may be reached, besides `localhost` and that in
    `advertised_rest`."""

    tenant_network_type: Annotated[Literal["vxlan", "gre", "geneve", "vlan", "local"], ANY_CASE] = "vxlan"
    """The type of a network that names none."""
    vxlan_ranges: _Ranges = (SegmentRange(None, 1, HIGHEST_SEGMENT_ID["vxlan"]),)
    """The ids that VXLAN networks are given, each range as `FIRST:LAST`."""
    gre_ranges: _Ranges = (SegmentRange(None, 1, HIGHEST_SEGMENT_ID["gre"]),)
    """The same for GRE."""
    geneve_ranges: _Ranges = (SegmentRange(None, 1, HIGHEST_SEGMENT_ID["geneve"]),)
    """The same for Geneve."""
    vlan_ranges: _Ranges = ()
    """The same for VLANs, as `PHYSNET:FIRST:LAST`."""
    underlay_mtu: int = Field(default=1500, ge=576, le=65535)
    """A network's MTU is this, less its encapsulation."""
    vxlan_port: int = Field(default=4789, ge=1, le=65535)
    """The UDP port of VXLAN."""
    integration_bridge: BridgeName = "br-int"
    """The bridge that instances are plugged into, on every node."""
    tunnel_bridge: BridgeName = "br-tun"
    """The bridge that holds the tunnels."""

    dhcp_agents_per_network: int = Field(default=2, ge=1, le=10)
    """How many shims serve each network."""
    dhcp_lease_seconds: int = Field(default=86400, ge=120, le=2**31 - 1)
    """How long a lease lasts."""
    dns_domain: Annotated[DnsDomain, Field(min_length=1)] = "openstacklocal"
    """The domain of networks that have no `dns_domain` of their own."""
    metadata_address: ipaddress.IPv4Address = ipaddress.IPv4Address("169.254.169.254")
    """The address that instances ask for their metadata."""

    connections_per_port: Annotated[int, Field(ge=0, lt=2**32)] = 65536
    """The most conntrack entries that one port or floating IP may hold, [where the switch can be
    told](../operate/nodes.md#limiting-connections). 0 is no limit."""
    connections_per_router: Annotated[int, Field(ge=0, lt=2**32)] = 131072
    """The same for a router's source NAT with its port forwardings, and again for its firewall."""

    flow_log_entries: Annotated[int, Field(ge=1, lt=2**31)] = 50_000
    """How many entries of the [flow log](../guides/flow-logs.md) each project keeps, give or take a tenth."""
    flow_log_days: Annotated[float, Field(gt=0, le=3650)] = 7
    """How long they are kept."""

    node_timeout: _Seconds = 10.0
    """Seconds without a connection before a node is dead. A silent OVSDB connection is closed after half of
    this, or 2 s if that is more."""
    gateway_timeout: Annotated[float, Field(ge=0.2, le=60)] = 0.3
    """Seconds without a BFD packet before a [gateway node](../operate/gateways.md) is down."""
    watch_timeout: _Seconds = 30.0
    """Seconds before a gRPC watcher that reads nothing is cut off."""
    audit_interval: _Seconds = 300.0
    """Seconds between checks of one node for flows changed by hand. A large cloud stretches it, to 3,000
    flows a second over all nodes."""
    neighbour_refresh: _Seconds = 60.0
    """Seconds between checks of a learned neighbour. Three without an answer remove it."""
    advertisement_interval: _Seconds = 200.0
    """Seconds between unsolicited IPv6 router advertisements."""
    audit_days: Annotated[float, Field(gt=0, le=36500)] = 90.0
    """How long the [audit trail](../operate/audit.md) keeps a record."""
    audit_megabytes: Annotated[float, Field(gt=0, le=2**20)] = 64.0
    """How much it keeps of one project's writes. Its refused ones have a sixteenth of that, besides."""
    audit_to_log: bool = False
    """Also writes each audit record to the log, as JSON."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], ANY_CASE] = "info"
    """The least that is logged, to standard error."""
    log_format: Annotated[Literal["text", "json"], ANY_CASE] = "text"
    """See [logs](../operate/monitoring.md#logs)."""

    @property
    def openflow_target(self) -> str:
        """What switches connect to."""
        return f"{'ssl' if self.tls else 'tcp'}:{self.advertised_openflow or self.openflow}"

    @property
    def peer_url(self) -> str:
        """Where the other controller of a pair reaches this one's API."""
        host = self.rest.host
        if ipaddress.ip_address(host).is_unspecified:
            host = socket.gethostname() if self.api_only else (self.advertised_openflow or self.openflow).host
        return f"{'https' if self.tls else 'http'}://{Endpoint(host, self.rest.port)}"

    @property
    def cloud_wide(self) -> str:
        """As JSON. None of them is a secret."""
        return json.dumps({name: value for name, value in self if _CLOUD_WIDE.fullmatch(name)}, default=str)

    def segment_ranges(self, network_type: str) -> tuple[SegmentRange, ...]:
        ranges: tuple[SegmentRange, ...] = getattr(self, f"{network_type}_ranges")
        return ranges

    def of(self, own: type[_Own]) -> _Own:
        try:
            return own(**self.plugin.get(own.section, {}) | read_variables(own))
        except ValidationError as error:
            raise SettingsError(
                "\n".join(f"plugin.{own.section}.{_explain(each)}" for each in error.errors())
            ) from None
        except ValueError as error:
            raise SettingsError(error) from None

    @field_validator("plugins")
    @classmethod
    def _all_that_are_on(cls, named: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        defaults = () if "none" in named else _DEFAULT_PLUGINS
        return tuple(sorted({*defaults, *named} - {"none", *info.data.get("disabled_plugins", ())}))

    @field_validator("plugin")
    @classmethod
    def _check_plugin(cls, tables: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        _plugins(list(tables))
        return {name: plain_keys(table) for name, table in plain_keys(tables).items()}

    @field_validator("tls")
    @classmethod
    def _check_tls(cls, folder: Path | None) -> Path | None:
        try:
            if folder:
                accepting_nodes(folder)
                require_private(folder / KEY)
        except OSError as error:
            raise ValueError(
                f"{folder} must hold a matching {CERTIFICATE} and {KEY}, and {CA}: {error.strerror}. "
                "Make it with: baryon pki controller"
            ) from None
        return folder

    @field_validator("advertised_rest")
    @classmethod
    def _check_advertised_rest(cls, text: str | None) -> str | None:
        if text is None:
            return None
        if not re.fullmatch(r"(https?://)?[\w.:\[\]-]+(/[\w./-]*)?", text):
            raise ValueError(f"{text!r} is neither HOST:PORT nor an http or https URL")
        return (text if "://" in text else f"http://{text}").rstrip("/")

    @field_validator("vxlan_ranges", "gre_ranges", "geneve_ranges", "vlan_ranges", mode="before")
    @classmethod
    def _parse_ranges(cls, value: object, info: ValidationInfo) -> tuple[SegmentRange, ...]:
        network_type = str(info.field_name).removesuffix("_ranges")
        return tuple(_segment_range(item, network_type) for item in words(value))

    @model_validator(mode="after")
    def _check_tables(self) -> Self:
        """In TOML, a key below a table's heading is that table's, whatever was meant."""
        for name, table in self.plugin.items():
            misplaced = table.keys() & Settings.model_fields.keys()
            if name in self.plugins:
                own = getattr(load_plugin(name), "settings", None)
                misplaced = misplaced - own.model_fields.keys() if own else set(table)
            if misplaced:
                raise ValueError(
                    f"{min(misplaced)}: it is not a setting of [plugin.{name}]. "
                    "The controller's own go above the file's first table"
                )
        if self.default_quotas.keys() - DEFAULT_LIMITS.keys():
            for name in self.plugins:
                load_plugin(name)  # it may declare the quota
        if unknown := sorted(self.default_quotas.keys() - DEFAULT_LIMITS.keys()):
            raise ValueError(
                f"default_quotas: {unknown[0]!r} has no quota. These have: {', '.join(DEFAULT_LIMITS)}"
            )
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.api_only and self.database.startswith("sqlite"):
            raise ValueError(
                "api_only: it needs PostgreSQL, since a SQLite file has only one process. "
                "Name the controller's database with --database postgresql://..."
            )
        for name, endpoint in (("rest", self.rest), ("grpc", self.grpc)):
            if self.auth == "none" and not (endpoint.is_loopback or self.allow_remote_without_auth):
                raise ValueError(
                    f"{name}: with auth 'none', anyone who reaches {endpoint} is an admin. Listen on "
                    "loopback, or set allow_remote_without_auth (BARYON_ALLOW_REMOTE_WITHOUT_AUTH=true)"
                )
        dialled = self.advertised_openflow or self.openflow
        if not self.api_only and ipaddress.ip_address(dialled.host).is_unspecified:
            raise ValueError(
                f"advertised_openflow: switches cannot connect to {self.openflow_target}. "
                "Set it to the HOST:PORT by which nodes reach this controller"
            )
        for name in ("rest", "grpc") if self.api_only else ("rest", "grpc", "openflow"):
            endpoint = getattr(self, name)
            if not (endpoint.is_loopback or self.tls or self.allow_remote_without_tls):
                raise ValueError(
                    f"{name}: without TLS, others can read and forge what goes to {endpoint}. Set tls "
                    "(see: baryon pki --help), or allow_remote_without_tls "
                    "(BARYON_ALLOW_REMOTE_WITHOUT_TLS=true)"
                )
        if self.integration_bridge == self.tunnel_bridge:
            raise ValueError("tunnel_bridge: it must differ from integration_bridge")
        if self.tenant_network_type != "local" and not self.segment_ranges(self.tenant_network_type):
            raise ValueError(f"{self.tenant_network_type}_ranges: tenant_network_type needs at least one")
        return self


def load_plugin(name: str) -> Any:
    try:
        return installed()[name].load()
    except Exception as error:
        raise SettingsError(f"plugins: {name} cannot be loaded: {error!r}") from error


def _segment_range(text: str, network_type: str) -> SegmentRange:
    form = "PHYSNET:FIRST:LAST" if network_type == "vlan" else "FIRST:LAST"
    parts = re.fullmatch(r"(?:([\w.-]+):)?(\d+):(\d+)", text.strip())
    if not parts or bool(parts[1]) != (network_type == "vlan"):
        raise ValueError(f"{text!r} is not {form}")
    first, last, highest = int(parts[2]), int(parts[3]), HIGHEST_SEGMENT_ID[network_type]
    if not 1 <= first <= last <= highest:
        raise ValueError(f"{text!r} must have 1 <= FIRST <= LAST <= {highest}")
    return SegmentRange(parts[1], first, last)


def load_settings(config: Path | None, **flags: Any) -> Settings:
    """Read the settings. A flag that is None was not given."""
    given = {name: trimmed(value) for name, value in flags.items() if value is not None}
    of_plugins = [f"{re.escape(name.upper())}_.*" for name in installed()]
    try:
        in_file = read_file(config, Settings.model_fields) if config else {}
        return Settings(**in_file | read_variables(Settings, [*_NOT_SETTINGS, *of_plugins]) | given)
    except ValidationError as error:
        raise SettingsError("\n".join(_explain(problem) for problem in error.errors())) from None
    except ValueError as error:
        raise SettingsError(error) from None


def _explain(problem: Any) -> str:
    cause = str(problem["msg"]).removeprefix("Value error, ")
    where = ".".join(part for part in problem["loc"] if isinstance(part, str))
    return f"{where}: {cause}" if problem["loc"] else cause
