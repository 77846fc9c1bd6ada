"""DHCP and DNS. Each has a dnsmasq of its own, so that restarting the first drops no query."""

import json
import re
import signal
from collections import defaultdict
from collections.abc import Iterator, Sequence
from ipaddress import IPv6Address, ip_interface, ip_network
from itertools import zip_longest
from pathlib import Path

from baryon.v1.shim_pb2 import ShimDhcpOption, ShimGuest, ShimNamespace
from node_shim.daemon import Daemon, Refusal, read, run, text_of, write
from node_shim.namespace import Namespace
from node_shim.service import Service
from node_shim.settings import Settings
from node_shim.solicits import SolicitListener

_COMMON = ("user=nobody", "no-hosts", "no-resolv")
_MOST_LEASES = 1_000_000
# dnsmasq cuts a line at 1,024 characters, and reads only one line for a guest.
_MOST_IPV6_LEASES = 20
_LINK_PREFIX = 64
_BYTES = re.compile("[0-9a-f]{2}(:[0-9a-f]{2})+")
_HOST, _OPTION = "dhcp-host=", "dhcp-option="
# dnsmasq serves 20 connections at a time, and waits long on an idle one. An instance gets 4, and only
# one more once 8 are taken. A further SYN is sent again.
_SHARE_CONNECTIONS = """\
flush ruleset
table inet dns {
  set askers { type ether_addr; flags dynamic; size 65535; }
  set latecomers { type ether_addr; flags dynamic; size 65535; }
  chain untrack_in { type filter hook prerouting priority raw; tcp dport 53 return; notrack; }
  chain untrack_out { type filter hook output priority raw; tcp sport 53 return; notrack; }
  chain share {
    type filter hook input priority filter
    tcp dport 53 ct state new add @askers { ether saddr ct count over 4 } drop
    tcp dport 53 ct state new ct count over 8 add @latecomers { ether saddr ct count over 1 } drop
  }
}
"""
# By the folder of a namespace with DHCPv6: its listener, and the addresses whose lease is to be forgotten.
_LISTENERS: dict[Path, SolicitListener] = {}
_SUPERSEDED: dict[Path, set[str]] = {}


class _Dnsmasq(Service):
    serves_guests = True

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
        if read(rules := self._namespace.folder / "dns.nft") != _SHARE_CONNECTIONS:
            write(rules, _SHARE_CONNECTIONS, lambda draft: self._namespace.run("nft", "--file", draft))


class Dhcp(_Dnsmasq):
    def __init__(self, namespace: Namespace, settings: Settings) -> None:
        super().__init__(namespace, "dhcp")
        self._hosts, self._options, self._leases = (
            namespace.folder / name for name in ("hosts", "options", "leases")
        )

    def has_work(self, wanted: ShimNamespace) -> bool:
        return bool(wanted.dhcp.subnets)

    def apply(self, wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> dict[str, str]:
        self._listen(wanted)
        owners = dict(_tenant_lines(wanted, guests))
        refused = self._vet(list(owners))
        sound = [line for line in owners if line not in refused]
        hosts, options = (
            text_of(line.removeprefix(kind) for line in sound if line.startswith(kind))
            for kind in (_HOST, _OPTION)
        )
        before, self._owners, self._mac = _owners(read(self._hosts)), _owners(hosts), wanted.mac
        # dnsmasq keeps an address for its last holder, and forgets that only while it is stopped.
        self._reassigned = {address for address, mac in self._owners.items() if before.get(address) != mac}
        self._reassigned |= _SUPERSEDED.pop(self._namespace.folder, set())
        restart = not self._reassigned.isdisjoint([*before, *read(self._leases).split()])
        config = [*self._config(wanted), *(line for line in sound if not line.startswith((_HOST, _OPTION)))]
        self._keep(config, {self._hosts: hosts, self._options: options}, restart)
        return {owners[line]: f"dnsmasq refuses `{line:.120}`: {why}" for line, why in refused.items()}

    def is_current(self) -> bool:
        """dnsmasq keeps an IPv6 address for the DUID that leased it, and a rebuilt instance has a new one."""
        folder = self._namespace.folder
        if folder in _LISTENERS and (clients := _LISTENERS[folder].heard()):
            owners = _owners(read(self._hosts))
            leases = (fields for line in read(self._leases).splitlines() if len(fields := line.split()) == 5)
            for _, iaid, address, _, duid in leases:
                client = clients.get(owners.get(address, "")) if ":" in address else None
                if client and not (client.duid == duid and iaid in client.iaids):
                    _SUPERSEDED.setdefault(folder, set()).add(address)
        return super().is_current() and folder not in _SUPERSEDED

    def _listen(self, wanted: ShimNamespace) -> None:
        for folder in [folder for folder, listener in list(_LISTENERS.items()) if not listener.is_attached]:
            _LISTENERS.pop(folder, None)
        stateful = any(":" in subnet.cidr and not subnet.stateless for subnet in wanted.dhcp.subnets)
        if stateful and self._namespace.folder not in _LISTENERS:
            _LISTENERS[self._namespace.folder] = SolicitListener(wanted.interface)

    def _vet(self, lines: list[str]) -> dict[str, str]:
        """The lines that dnsmasq refuses, each with the cause. It is asked about each only once.

        One of them in its config would stop it. In its other files it would pass over it without a word.
        """
        path = self._namespace.folder / "vetted"
        known: dict[str, str] = json.loads(read(path) or "{}")
        known |= _refusals([line for line in lines if line not in known])
        write(path, json.dumps({line: known.get(line, "") for line in lines}))
        return {line: why for line in lines if (why := known.get(line))}

    def _config(self, wanted: ShimNamespace) -> Iterator[str]:
        yield from ("port=0", "no-ping", "dhcp-ignore=tag:!known", "dhcp-ignore-clid", "dhcp-ignore-names")
        yield from ("dhcp-match=set:ipxe,175", "dhcp-userclass=set:ipxe6,iPXE", "quiet-dhcp", "quiet-dhcp6")
        yield f"dhcp-hostsfile={self._hosts}"
        yield f"dhcp-optsfile={self._options}"
        yield f"dhcp-leasefile={self._leases}"
        yield f"dhcp-lease-max={_MOST_LEASES}"
        yield f"domain={wanted.dhcp.domain}"
        yield f"dhcp-option-force=option:mtu,{wanted.mtu}"

    def _prepare(self) -> None:
        """A server that has moved here renews what the last one gave out, and has the same DHCPv6 name."""
        leases = [f"0 {mac} {address} * *" for address, mac in self._owners.items() if ":" not in address]
        leases.append(f"duid 00:03:00:01:{self._mac}")
        kept = {address for address in self._owners if ":" in address} - self._reassigned
        leases += [line for line in read(self._leases).splitlines() if not kept.isdisjoint(line.split()[2:3])]
        write(self._leases, text_of(leases))


SERVICES = (Dhcp, Dns)


def _refusals(lines: list[str]) -> dict[str, str]:
    try:
        if lines:
            run("dnsmasq", "--test", "-C", "-", stdin=text_of(lines))
    except Refusal as refusal:
        if half := len(lines) // 2:
            return _refusals(lines[:half]) | _refusals(lines[half:])
        run("dnsmasq", "--test", "-C", "-")  # a dnsmasq that takes nothing is no tenant's fault
        return {lines[0]: re.sub("^dnsmasq: | at line .*", "", str(refusal))}
    return {}


def _tenant_lines(wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> Iterator[tuple[str, str]]:
    """Each line of config that a subnet or port makes, with its id."""
    for subnet in wanted.dhcp.subnets:
        yield from ((line, subnet.id) for line in _range_lines(subnet, wanted, guests))
        yield from ((_option_line(option, subnet.id), subnet.id) for option in subnet.options)
    # A request for options alone has no address, so among several ranges it gets no subnet's tag.
    for subnet in [each for each in wanted.dhcp.subnets if each.stateless][:1]:
        yield from ((_option_line(option), subnet.id) for option in subnet.options)
    for guest in guests:
        yield from ((_HOST + line, guest.id) for line in _host_lines(guest))
        yield from ((_option_line(option, guest.id), guest.id) for option in guest.options)
        if guest.options:
            # Not in the hosts file: dnsmasq 2.90 crashes when it rereads one whose tags have been used.
            yield f"dhcp-mac=set:{guest.id},{guest.mac}", guest.id


def _range_lines(
    subnet: ShimNamespace.Subnet, wanted: ShimNamespace, guests: Sequence[ShimGuest]
) -> Iterator[str]:
    block, seconds = ip_network(subnet.cidr), wanted.dhcp.lease_seconds
    if block.version == 4 or block.prefixlen >= _LINK_PREFIX:
        size = block.netmask if block.version == 4 else block.prefixlen
        yield f"dhcp-range=set:{subnet.id},{block.network_address},static,{size},{seconds}"
        return
    # dnsmasq takes no IPv6 range wider than a /64, and serves one that it is not in only if it is shared.
    server = next(each.ip for each in map(ip_interface, wanted.addresses) if each.ip in block)
    home = _link_of(str(server))
    for link in sorted({home, *(_link_of(each.address) for guest in guests for each in _ipv6_leases(guest))}):
        if link in block:
            yield f"dhcp-range=set:{subnet.id},{link},static,{_LINK_PREFIX},{seconds}"
            if link != home:
                yield f"shared-network={server},{link}"


def _link_of(address: str) -> IPv6Address:
    """The first address of its /64."""
    return IPv6Address(int(IPv6Address(address)) >> _LINK_PREFIX << _LINK_PREFIX)


def _ipv6_leases(guest: ShimGuest) -> list[ShimGuest.Address]:
    """A client gets one address in each range, so if there are too many, each /64's first are kept."""
    leased = [each for each in guest.addresses if each.leased and ":" in each.address]
    if len(leased) <= _MOST_IPV6_LEASES:
        return leased
    links = defaultdict(list)
    for each in leased:
        links[_link_of(each.address)].append(each)
    return [each for turn in zip_longest(*links.values()) for each in turn if each][:_MOST_IPV6_LEASES]


def _host_lines(guest: ShimGuest) -> Iterator[str]:
    """dnsmasq takes the last line that fits a request. The first fits any, and is for stateless DHCPv6.

    Without its final dot, a name such as `ignore`, `infinite`, `101` or `5m` would be read as an order.
    """
    yield guest.mac
    if ipv4 := [each for each in guest.addresses if each.leased and ":" not in each.address]:
        yield f"{guest.mac},{ipv4[0].address},{ipv4[0].hostname}."
    if ipv6 := _ipv6_leases(guest):
        yield f"{guest.mac},{','.join(f'[{each.address}]' for each in ipv6)},{ipv6[0].hostname}."


def _owners(hosts: str) -> dict[str, str]:
    """Each address of a hosts file, with its MAC."""
    lines = (line.split(",") for line in hosts.splitlines())
    return {address.strip("[]"): fields[0] for fields in lines for address in fields[1:-1]}


def _option_line(option: ShimDhcpOption, *tags: str) -> str:
    *conditions, name = option.name.split(",")
    if option.ip_version == 6:
        name = f"option6:{name}"
    elif not name.isdecimal():
        name = f"option:{name}"
    values = [
        f"[{value}]" if ":" in value and not _BYTES.fullmatch(value) else value for value in option.values
    ]
    if option.text:
        values = ['"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", option.text))]
    return _OPTION + ",".join([*(f"tag:{tag}" for tag in tags), *conditions, name, *values])
