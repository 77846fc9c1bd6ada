"""A guest's DHCP clients: BusyBox's udhcpc for IPv4, and ISC's dhclient for IPv6."""

from typing import Literal

from controller.lab.host import Machine
from controller.lab.waiting import wait_until

# The stock scripts would run the machine's own hooks. This one writes only beside itself.
_SCRIPT = r"""#!/bin/sh
cd "$(dirname "$0")" || exit
case ${reason:-$1} in
bound | renew)
    ip -4 -brief address show eth0 | grep -qF " $ip/" || ip -4 address flush dev eth0
    ip address replace "$ip/$mask" dev eth0
    [ -z "$mtu" ] || ip link set eth0 mtu "$mtu"
    set -- ${staticroutes:-${router:+0.0.0.0/0 ${router%% *}}}
    while [ $# -ge 2 ]; do
        ip route replace "$1" via "$2" dev eth0 onlink || ip route replace "$1" dev eth0
        shift 2
    done
    version=4 servers=$dns names=$domain ;;
BOUND6 | RENEW6 | REBIND6)
    [ -z "$new_ip6_address" ] || ip address replace "$new_ip6_address/128" dev eth0 nodad
    version=6 servers=$new_dhcp6_name_servers names=$new_dhcp6_domain_search ;;
*) exit 0 ;;
esac
{ for server in $servers; do echo "nameserver $server"; done; echo "search $names"; } >resolv.$version
cat resolv.[46] >resolv.conf
env >lease.new$version && mv lease.new$version lease.$version
"""
_WISHES = ("mtu", "staticroutes", "search", "tftp", "bootfile", "wpad")
_TRIES = 20


class DhcpClient:
    """Each client stays, and renews its lease."""

    def __init__(self, host: Machine) -> None:
        self._host = host
        self._script = host.folder / "dhcp-script"

    def ask_ipv4(self, tries: int = _TRIES) -> None:
        wishes = [word for wish in _WISHES for word in ("-O", wish)]
        files = ("-p", str(self._host.folder / "udhcpc.pid"), "-s", self._installed_script())
        self._host.run("busybox", "udhcpc", "-i", "eth0", "-n", "-t", str(tries), "-T", "1", *wishes, *files)

    def ask_ipv6(self, stateless: bool = False) -> None:
        folder = self._host.folder
        usable = ("ip", "-6", "address", "show", "dev", "eth0", "scope", "link", "-tentative")
        wait_until(lambda: self._host.run(*usable).stdout, f"the link-local address of {self._host.name}")
        (folder / "dhclient.conf").write_text(f"timeout {_TRIES};\n")
        (folder / "dhclient.leases").touch()
        files = {"-cf": "dhclient.conf", "-lf": "dhclient.leases", "-pf": "dhclient.pid"}
        options = [word for flag, name in files.items() for word in (flag, str(folder / name))]
        options += ["-S"] if stateless else []
        self._host.run("dhclient", "-6", "-1", *options, "-sf", self._installed_script(), "eth0")

    def lease(self, version: Literal[4, 6] = 4) -> dict[str, str]:
        """What the client last got, under its own names."""
        lines = (self._host.folder / f"lease.{version}").read_text().splitlines()
        return dict(line.partition("=")[::2] for line in lines)

    def _installed_script(self) -> str:
        self._script.write_text(_SCRIPT)
        self._script.chmod(0o755)
        return str(self._script)
