"""DHCP and DNS. Each has a dnsmasq of its own, so that restarting the first drops no query."""

import re
import signal
from collections.abc import Iterator, Sequence
from ipaddress import ip_network
from pathlib import Path

from baryon.v1.shim_pb2 import ShimDhcpOption, ShimGuest, ShimNamespace
from node_shim.daemon import Daemon, read, run, text_of, write
from node_shim.namespace import Namespace
from node_shim.settings import Settings

_COMMON = ("user=nobody", "no-hosts", "no-resolv")
_MOST_LEASES = 1_000_000


class _Dnsmasq:
    def __init__(self, namespace: Namespace, name: str) -> None:
        self.daemon = Daemon(namespace.folder / name)
        self._namespace = namespace

    def _keep(self, lines: Sequence[str], files: dict[Path, str], restart: bool = False) -> None:
        config = text_of([*_COMMON, *lines])
        for path, text in files.items():
            write(path, text)
        if restart or not self.daemon.runs(config):
            self.daemon.configure(config, lambda path: run("dnsmasq", "--test", "-C", path), self._restart)
        else:
            self.daemon.signal(signal.SIGHUP)

    def _restart(self, config: Path) -> None:
        self.daemon.stop()
        self._prepare()
        self._namespace.run("dnsmasq", "-C", config, "-x", self.daemon.pid_file)

    def _prepare(self) -> None:
        """What must be done while it is stopped."""


class Dns(_Dnsmasq):
    def __init__(self, namespace: Namespace, settings: Settings) -> None:
        super().__init__(namespace, "dns")
        self._resolvers = settings.upstream_resolvers

    def apply(self, wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> None:
        names, domain = self._namespace.folder / "names", wanted.dhcp.domain
        lines = [f"addn-hosts={names}", *(f"server={address}" for address in self._resolvers)]
        hosts = (
            " ".join((each.address, *(each.names or (f"{each.hostname}.{domain}", each.hostname))))
            for guest in guests
            for each in guest.addresses
        )
        self._keep([*lines, f"local=/{domain}/", "domain-needed", "local-service"], {names: text_of(hosts)})


class Dhcp(_Dnsmasq):
    def __init__(self, namespace: Namespace) -> None:
        super().__init__(namespace, "dhcp")
        self._hosts, self._options, self._leases = (
            namespace.folder / name for name in ("hosts", "options", "leases")
        )

    def apply(self, wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> None:
        hosts = text_of(line for guest in guests for line in _host_lines(guest))
        options = [_option_line(each.id, option) for each in wanted.dhcp.subnets for option in each.options]
        options += [_option_line(each.id, option) for each in guests for option in each.options]
        before, self._owners, self._mac = _owners(read(self._hosts)), _owners(hosts), wanted.mac
        # dnsmasq keeps an address for its last holder, and forgets that only while it is stopped.
        self._reassigned = {address for address, mac in self._owners.items() if before.get(address) != mac}
        restart = not self._reassigned.isdisjoint([*before, *read(self._leases).split()])
        # Not in the hosts file: dnsmasq 2.90 crashes when it rereads one whose tags have been used.
        tags = [f"dhcp-mac=set:{guest.id},{guest.mac}" for guest in guests if guest.options]
        self._keep(
            [*self._config(wanted), *tags], {self._hosts: hosts, self._options: text_of(options)}, restart
        )

    def _config(self, wanted: ShimNamespace) -> Iterator[str]:
        yield from ("port=0", "no-ping", "dhcp-ignore=tag:!known", "dhcp-ignore-clid", "dhcp-ignore-names")
        yield from ("dhcp-match=set:ipxe,175", "dhcp-userclass=set:ipxe6,iPXE", "quiet-dhcp", "quiet-dhcp6")
        yield f"dhcp-hostsfile={self._hosts}"
        yield f"dhcp-optsfile={self._options}"
        yield f"dhcp-leasefile={self._leases}"
        yield f"dhcp-lease-max={_MOST_LEASES}"
        yield f"domain={wanted.dhcp.domain}"
        yield f"dhcp-option-force=option:mtu,{wanted.mtu}"
        seconds = wanted.dhcp.lease_seconds
        for subnet in wanted.dhcp.subnets:
            block = ip_network(subnet.cidr)
            size = block.netmask if block.version == 4 else block.prefixlen
            yield f"dhcp-range=set:{subnet.id},{block.network_address},static,{size},{seconds}"

    def _prepare(self) -> None:
        """A server that has moved here renews what the last one gave out, and has the same DHCPv6 name."""
        leases = [f"0 {mac} {address} * *" for address, mac in self._owners.items() if "." in address]
        leases.append(f"duid 00:03:00:01:{self._mac}")
        kept = {address for address in self._owners if ":" in address} - self._reassigned
        leases += [line for line in read(self._leases).splitlines() if not kept.isdisjoint(line.split()[2:3])]
        write(self._leases, text_of(leases))


def _host_lines(guest: ShimGuest) -> Iterator[str]:
    """dnsmasq takes the last line that fits a request. The first fits any, and is for stateless DHCPv6."""
    yield guest.mac
    leased = [each for each in guest.addresses if each.leased]
    if ipv4 := [each for each in leased if "." in each.address]:
        yield f"{guest.mac},{ipv4[0].address},{ipv4[0].hostname}"
    if ipv6 := [each for each in leased if ":" in each.address]:
        yield f"{guest.mac},{','.join(f'[{each.address}]' for each in ipv6)},{ipv6[0].hostname}"


def _owners(hosts: str) -> dict[str, str]:
    """Each address of a hosts file, with its MAC."""
    lines = (line.split(",") for line in hosts.splitlines())
    return {address.strip("[]"): fields[0] for fields in lines for address in fields[1:-1]}


def _option_line(tag: str, option: ShimDhcpOption) -> str:
    *conditions, name = option.name.split(",")
    if option.ip_version == 6:
        name = f"option6:{name}"
    elif not name.isdecimal():
        name = f"option:{name}"
    values = [f"[{value}]" if ":" in value else value for value in option.values]
    if option.text:
        values = ['"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", option.text))]
    return ",".join([f"tag:{tag}", *conditions, name, *values])
