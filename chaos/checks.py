"""What must hold after every fault. Each check returns its findings, which should be none."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from controller.lab.api import Resource
from controller.lab.control_plane import Controller
from controller.lab.pair import Pair

# An audit that had to mend a switch has hidden a difference from `diff`.
_COMPLAINT = re.compile(r"^\S+ \S+ (?:ERROR|CRITICAL) .*|^.*: mended \d+ flows.*", re.MULTILINE)


def given_twice(listed: Mapping[str, list[Resource]]) -> list[str]:
    ports, networks = listed["port"], listed["network"]
    given = [f"{ip['ip_address']} on {port['network_id']}" for port in ports for ip in port["fixed_ips"]]
    given += [f"{port['mac_address']} on {port['network_id']}" for port in ports]
    given += [f"floating IP {each['floating_ip_address']}" for each in listed["floatingip"]]
    given += [f"segment {number}" for each in networks if (number := each["provider:segmentation_id"])]
    return [f"{what} is given {count} times" for what, count in Counter(given).items() if count > 1]


def differences(pair: Pair) -> list[str]:
    """A write whose client gave up may land during one look, so only a second look counts."""
    for _ in range(2):
        pair.settle()
        outcome = pair.apis[pair.leader].call("GET", "/baryon/v1/diff")
        if outcome["in_step"]:
            return []
    return [f"diff is not clean: {outcome}"]


class Logs:
    def __init__(self, controllers: Iterable[Controller]) -> None:
        self._paths = {each.name: each.server.log for each in controllers}
        self._read = dict.fromkeys(self._paths, 0)

    def complaints(self) -> list[str]:
        """Those since the last call."""
        found = []
        for name, path in self._paths.items():
            unread = path.read_bytes()[self._read[name] :]
            self._read[name] += len(unread)
            found += [
                f"{name} logged: {line}" for line in _COMPLAINT.findall(unread.decode(errors="replace"))
            ]
        return found
