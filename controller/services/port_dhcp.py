"""A port's DNS name and DHCP options."""

from dataclasses import replace

from controller.model.dhcp import DnsAssignment, ExtraDhcpOption, hostname
from controller.model.errors import InvalidInput
from controller.model.port import Port

MAX_OPTIONS = 50


def with_dhcp_checked(port: Port, domain: str, held: tuple[ExtraDhcpOption, ...] = ()) -> Port:
    """The options that were asked for are merged into those `held`. One with no value is removed."""
    if port.dns_name.rstrip(".").partition(".")[2] not in ("", domain):
        raise InvalidInput("dns_name", f"{port.dns_name!r} is neither one label, nor one in {domain!r}")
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
    return tuple(DnsAssignment(address, name, f"{name}.{domain}.") for address, name in names)
