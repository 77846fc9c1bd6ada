"""DHCP options and DNS names, checked so that a server can take each as it is."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Self

import netaddr
from pydantic import AfterValidator, Field, model_validator

from controller.model.values import NULL_IS_BLANK, IpVersion, Text, closed

ROUTER, DNS_SERVER, CLASSLESS_ROUTES, MICROSOFT_ROUTES = 3, 6, 121, 249
DNS_SERVER_6, DOMAIN_SEARCH_6 = 23, 24
_CLIENT_ID = 61

# By IP version and kind of value: dnsmasq's names, which Neutron's users write, and their numbers.
_KNOWN = {
    (4, "addresses"): "netmask=1 router=3 dns-server=6 log-server=7 lpr-server=9 swap-server=16 "
    "policy-filter=21 router-solicitation=32 static-route=33 nis-server=41 ntp-server=42 netbios-ns=44 "
    "netbios-dd=45 x-windows-fs=48 x-windows-dm=49 nis+-server=65 mobile-ip-home=68 smtp-server=69 "
    "pop3-server=70 nntp-server=71 irc-server=74 sip-server=120 tftp-server-address=150 "
    "server-ip-address=255",
    (4, "a number"): "time-offset=2 boot-file-size=13 ip-forward-enable=19 non-local-source-routing=20 "
    "max-datagram-reassembly=22 default-ttl=23 mtu=26 all-subnets-local=27 router-discovery=31 "
    "trailer-encapsulation=34 arp-timeout=35 ethernet-encap=36 tcp-ttl=37 tcp-keepalive=38 "
    "netbios-nodetype=46 t1=58 t2=59 ipv6-only=108",
    (4, "text"): "domain-name=15 root-path=17 extension-path=18 nis-domain=40 netbios-scope=47 "
    "nis+-domain=64 tftp-server=66 bootfile-name=67 posix-timezone=100 tzdb-timezone=101",
    (4, "domains"): "domain-search=119",
    (4, "routes"): "classless-static-route=121 ms-classless-static-route=249",
    (6, "addresses"): "sip-server=22 dns-server=23 nis-server=27 nis+-server=28 sntp-server=31 ntp-server=56",
    (6, "a number"): "information-refresh-time=32",
    (6, "text"): "posix-timezone=41 tzdb-timezone=42 bootfile-url=59 bootfile-param=60",
    (6, "domains"): "sip-server-domain=21 domain-search=24 nis-domain=29 nis+-domain=30",
}
_OPTIONS = {
    (version, key): (int(entry.split("=")[1]), kind)
    for (version, kind), entries in _KNOWN.items()
    for entry in entries.split()
    for key in entry.split("=")
}
# Further names of dnsmasq's and of OVN's, for options whose kind follows from the value.
_NUMBERS = {
    4: {
        "vendor-class": 60,
        "client-id": 61,
        "user-class": 77,
        "client-arch": 93,
        "path-prefix": 210,
        "wpad": 252,
    },
    6: {"bootfile-name": 59},
}
# Of DHCPv4's options: how many bytes each short number has, and further ones that take one kind of value.
_NUMBER_BYTES = dict.fromkeys((19, 20, 23, 27, 31, 34, 36, 37, 46), 1) | dict.fromkeys((13, 22, 26, 93), 2)
_ONLY = {28: "addresses", 91: "a number", 92: "addresses", 118: "addresses"}
_TIME_OFFSET, _VENDOR_OPTIONS, _DOMAIN_SEARCH = 2, 43, 119
# The protocol's own, which a server must fill in itself.
_RESERVED = {4: {0, *range(50, 58), 81, 82}, 6: {*range(21), 25, 26, 39}}
_HIGHEST = {4: 254, 6: 65535}
# As Ironic writes an option that is for iPXE alone, or for all but iPXE.
_CONDITION = re.compile(r"tag:!?ipxe6?,")
_DOMAIN = re.compile(r"((?!-)[a-z0-9-]{1,63}(?<!-)(\.|\Z))+")
# With a host's label before it, a name still fits in 253 characters.
_LONGEST_DOMAIN = 188
LONGEST_NAME = 253


@dataclass(frozen=True, slots=True)
class DhcpOption:
    """With neither values nor text, the option is withheld."""

    ip_version: int
    code: int
    values: tuple[str, ...] = ()
    text: str = ""
    condition: str = ""


@closed
@dataclass(frozen=True, slots=True)
class ExtraDhcpOption:
    opt_name: Annotated[str, Field(max_length=64)]
    # In an update, None removes the option.
    opt_value: Text | None
    ip_version: IpVersion = 4

    @model_validator(mode="after")
    def _can_be_served(self) -> Self:
        self.parse()
        return self

    @property
    def is_served(self) -> bool:
        """IPv6 addresses cannot go in a DHCPv4 option. Neutron keeps such an option all the same.

        A client id says how to know the guest, which its MAC does here.
        """
        served = self.parse()
        if (served.ip_version, served.code) == (4, _CLIENT_ID):
            return False
        return bool(served.values or served.text or not (self.opt_value or "").strip())

    def check_fit(self) -> None:
        """Raises ValueError unless a guest would get it as it is. Not a validator: stored ones must load."""
        served = self.parse()
        if served.ip_version == 4 and (served.values or served.text) and (wanted := _misfit(served)):
            raise ValueError(f"the value of {self.opt_name!r} must be {wanted}, not {self.opt_value!r}")

    @lru_cache(maxsize=256)  # noqa: B019
    def parse(self) -> DhcpOption:
        version, name, value = self.ip_version, self.opt_name.strip().lower(), (self.opt_value or "").strip()
        condition = found[0] if (found := _CONDITION.match(name)) else ""
        code, kind = _identify(version, re.sub("^option6?:", "", name.removeprefix(condition)))
        if not value.isprintable() or len(value.encode()) > 255:
            raise ValueError(
                f"the value of {self.opt_name!r} must be one printable line of at most 255 bytes"
            )
        for attempt in [kind] if kind else ["bytes", "addresses", "a number", "text"]:
            if attempt == "text" or not value:
                return DhcpOption(version, code, text=value, condition=condition)
            if values := _values(attempt, version, re.split(r"\s*[,;]\s*|\s+", value.lower())):
                return DhcpOption(version, code, values, condition=condition)
        if kind == "addresses" and netaddr.valid_ipv6(value):
            return DhcpOption(version, code, condition=condition)
        raise ValueError(f"the value of {self.opt_name!r} must be {kind} for IPv{version}, not {value!r}")


def _misfit(option: DhcpOption) -> str:
    """What a DHCPv4 option's value should be, if it is not."""
    code, words = option.code, list(option.values)
    if code in _ONLY and not (words and _values(_ONLY[code], 4, words)):
        return _ONLY[code]
    if code == _DOMAIN_SEARCH:
        return "domains that fit in 255 bytes" if sum(len(word) + 2 for word in words) > 255 else ""
    if not _values("a number", 4, words) or code == _TIME_OFFSET:
        return ""
    if code == _VENDOR_OPTIONS:
        return "text, or bytes like 01:ab"
    highest = 256 ** _NUMBER_BYTES.get(code, 4) - 1
    is_unsigned = code in _NUMBER_BYTES or (4, str(code)) in _OPTIONS
    return f"a number from 0 to {highest}" if is_unsigned and not 0 <= int(words[0]) <= highest else ""


def _identify(version: int, name: str) -> tuple[int, str]:
    name = str(int(name)) if re.fullmatch("[0-9]+", name) else str(_NUMBERS[version].get(name, name))
    if known := _OPTIONS.get((version, name)):
        return known
    if not re.fullmatch("[0-9]+", name):
        raise ValueError(f"{name!r} is no name of a DHCPv{version} option. Give the option's number")
    if int(name) in _RESERVED[version] or int(name) > _HIGHEST[version]:
        raise ValueError(f"DHCPv{version} option {name} does not exist, or is the server's own to set")
    return int(name), ""


def _values(kind: str, version: int, words: list[str]) -> tuple[str, ...] | None:
    """None unless the words are of that kind."""
    if kind == "addresses":
        words = [word.removeprefix("[").removesuffix("]") for word in words]
        fits = all(map(netaddr.valid_ipv4 if version == 4 else netaddr.valid_ipv6, words))
    elif kind == "routes":
        blocks = [word.partition("/") for word in words[::2]]
        fits = len(words) % 2 == 0 and all(re.fullmatch("[12]?[0-9]|3[0-2]", size) for *_, size in blocks)
        fits = fits and all(map(netaddr.valid_ipv4, [block for block, *_ in blocks] + words[1::2]))
    elif kind == "domains":
        fits = all(map(_DOMAIN.fullmatch, words))
    else:
        pattern = "-?[0-9]{1,9}" if kind == "a number" else "[0-9a-f]{2}(:[0-9a-f]{2})+"
        fits = len(words) == 1 and bool(re.fullmatch(pattern, words[0]))
    return tuple(words) if fits else None


def _dns_name(text: str) -> str:
    if text and not (text.isascii() and _DOMAIN.fullmatch(text.lower())):
        raise ValueError(f"{text!r} is not a DNS name: up to 63 letters, digits and inner hyphens a label")
    return text.lower()


def _unlike_address(name: str) -> str:
    if re.search(r"\.[0-9]+\.?\Z", name):
        raise ValueError(f"{name!r} is not a DNS name: its last label is a number")
    return name


UNLIKE_ADDRESS = AfterValidator(_unlike_address)
DnsName = Annotated[Text, AfterValidator(_dns_name), UNLIKE_ADDRESS, NULL_IS_BLANK]
DnsDomain = Annotated[str, Field(max_length=_LONGEST_DOMAIN), AfterValidator(_dns_name), NULL_IS_BLANK]


@dataclass(frozen=True, slots=True)
class DnsAssignment:
    ip_address: str
    hostname: str
    fqdn: str


def hostname(dns_name: str, address: str) -> str:
    return dns_name or "host-" + re.sub("[.:]", "-", re.sub("::$", "::0", address))


def is_absolute(name: str) -> bool:
    return name.endswith(".") and "." in name[:-1]


def qualified(name: str, domain: str) -> str:
    """The name within the domain, without a final dot. One that already ends in the domain is complete."""
    stem = name.rstrip(".")
    return stem if is_absolute(name) or stem.endswith(f".{domain}") else f"{stem}.{domain}"
