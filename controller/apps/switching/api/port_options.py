"""A port's DNS name and DHCP options."""

from dataclasses import replace

from controller.model.dhcp import (
    LONGEST_NAME,
    DnsAssignment,
    ExtraDhcpOption,
    hostname,
    is_absolute,
    qualified,
)
from controller.model.errors import InvalidInput
from controller.model.network import Network
from controller.model.port import Port

MAX_OPTIONS = 50


def check_dns_name(port: Port, network: Network, cloud_domain: str) -> None:
    name, domain = port.dns_name, network.domain(cloud_domain)
    if is_absolute(name) and not name.endswith((f".{domain}.", f".{cloud_domain.rstrip('.')}.")):
        raise InvalidInput("dns_name", f"{name!r} ends with a dot, so it must lie in {domain!r}")
    if len(qualified(name, domain)) > LONGEST_NAME:
        raise InvalidInput(
            "dns_name", f"with {domain!r} after it, it is longer than {LONGEST_NAME} characters"
        )


def with_options_merged(port: Port, held: tuple[ExtraDhcpOption, ...] = ()) -> Port:
    """The options that were asked for are merged into those `held`. One with no value is removed."""
    for option in set(port.extra_dhcp_opts).difference(held):
        try:
            option.check_fit()
        except ValueError as error:
            raise InvalidInput("extra_dhcp_opts", str(error)) from None
    merged = {}
    for option in (*held, *port.extra_dhcp_opts):
        served = option.parse()
        merged[served.ip_version, served.code, served.condition] = option
    options = tuple(option for option in merged.values() if option.opt_value is not None)
    if len(options) > MAX_OPTIONS:
        raise InvalidInput("extra_dhcp_opts", f"a port has at most {MAX_OPTIONS}")
    return port if options == port.extra_dhcp_opts else replace(port, extra_dhcp_opts=options)


def dns_assignment(port: Port, domain: str) -> tuple[DnsAssignment, ...]:
    names = ((fixed.ip_address, hostname(port.dns_name, fixed.ip_address)) for fixed in port.fixed_ips)
    return tuple(DnsAssignment(address, name, f"{qualified(name, domain)}.") for address, name in names)
