"""IPsec tunnels. Peers and children are named by digests, so no tunnel of older settings passes for one."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import blake2b
from ipaddress import ip_interface, ip_network
from itertools import product
from pathlib import Path
from typing import Any

from baryon.v1.shim_pb2 import ShimGuest, ShimNamespace, ShimReport
from node_shim.charon import Charon
from node_shim.daemon import Refusal, read, text_of, write
from node_shim.namespace import INTERFACE, Namespace
from node_shim.service import Service
from node_shim.settings import Settings

_NAME = "strongswan"
# charon gives up on a peer that refuses it.
_RETRY_SECONDS = 5
# Next hops that stand for the router. They have this interface's own MAC, by which the flows tell its frames.
_ROUTER = {4: "169.254.186.1", 6: "fe80::ba:1"}
# Each is a routing table and the priority of its rule. With ESP in userspace, charon's 220 lies between.
_TABLES = {"local": 200, "remote": 240}
_FORWARD = """
cd /proc/sys/net/ipv4/conf && for each in *; do echo 0 >$each/rp_filter; echo 0 >$each/send_redirects; done
echo 1 >all/arp_ignore && echo 2 >all/arp_announce
echo 1 >all/forwarding && echo 1 >../../ipv6/conf/all/forwarding
"""
_IPV6_MTU = 1280
_ANSWER_SECONDS = 1
# A security association, as vici lists it.
Sa = dict[str, Any]


class Strongswan(Service):
    def __init__(self, namespace: Namespace, settings: Settings) -> None:
        self._namespace, self._settings, self._charon = namespace, settings, Charon(namespace)
        self.daemon = self._charon.daemon
        self._routes = namespace.folder / "charon.routes"
        # By each peer's name, what is wanted of its connections. It is written whenever that is checked.
        self._wanted = self._charon.folder / "wanted"
        # Their last statuses, which stand while the daemon is busy.
        self._said = self._charon.folder / "statuses"

    def is_current(self) -> bool:
        return bool(self.daemon.pid) and 0 <= time.time() - _written_at(self._wanted) < _RETRY_SECONDS

    def apply(self, wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> dict[str, str]:
        config = json.loads(wanted.daemons[_NAME])
        self._route(wanted, config)
        nameservers = [*config["nameservers"], *map(str, self._settings.upstream_resolvers)]
        self._charon.keep_running(nameservers, config["retransmit_seconds"], config["retransmit_tries"])
        if self._charon.in_userspace and config["remote"]:
            self._size_tunnel_interface(config["remote"])
        peers = {_digest([each["key"], each["settings"]]): each for each in config["peers"]}
        summary = {
            name: {id_: _summary(id_, each) for id_, each in peer["connections"].items()}
            for name, peer in peers.items()
        }
        with self._charon.session() as session:
            refused = self._load(session, peers, summary)
            summary = {name: each for name, each in summary.items() if refused.keys().isdisjoint(each)}
            if (sas := _sas(session)) is not None:
                for name in sas.keys() - summary.keys() - {"(unnamed)"}:
                    _terminate(session, {"ike": name})
                for name, connections in summary.items():
                    self._keep_children(session, name, list(connections.values()), sas[name])
                if not all(sas[name] for name in summary):
                    self._announce(wanted)
        write(self._wanted, json.dumps(summary))
        self._wanted.touch()
        return refused

    def statuses(self) -> Iterator[ShimReport.Status]:
        if (wanted := json.loads(read(self._wanted) or "null")) is None:
            return
        sas, said = None, json.loads(read(self._said) or "{}")
        with suppress(TimeoutError), self._charon.session(_ANSWER_SECONDS) as session:
            sas = _sas(session)
        if sas is not None:
            said = {}
            for name, connections in wanted.items():
                up = {id_: _up(each["children"], sas[name]) for id_, each in connections.items()}
                if all(up.values()):
                    self._charon.fault_file(name).unlink(missing_ok=True)
                for id_, each in connections.items():
                    said[_digest([name, each]) + id_] = up[id_] or self._down(
                        name, each["initiates"], sas[name]
                    )
            write(self._said, json.dumps(said))
        esp = "userspace" if self._charon.in_userspace else "kernel"
        yield ShimReport.Status(section=_NAME, item="esp", status=esp)
        for name, connections in wanted.items():
            for id_, each in connections.items():
                if status := said.get(_digest([name, each]) + id_):
                    yield ShimReport.Status(section=_NAME, item=id_, status=status)

    def _route(self, wanted: ShimNamespace, config: dict[str, Any]) -> None:
        """All goes back to the switch unless a tunnel takes it, so that what has none is dropped by name."""
        batches = {version: _routing(wanted, config, version) for version in _ROUTER}
        # A change of the link empties its neighbours.
        text = text_of([f"{wanted.mac} {wanted.mtu} {list(wanted.routes)}", *batches.values()])
        if (old := read(self._routes)) == text:
            return
        self._namespace.run("sh", "-c", _FORWARD)
        gone = {line for line in old.splitlines() if line.startswith("address")} - set(text.splitlines())
        with suppress(Refusal):  # an earlier attempt has removed it
            self._namespace.run(
                "ip", "-force", "-batch", "-", stdin=text_of(gone).replace("replace", "delete")
            )
        for version, batch in batches.items():
            self._namespace.run("ip", f"-{version}", "-batch", "-", stdin=batch)
        write(self._routes, text)

    def _size_tunnel_interface(self, routes: dict[str, Any]) -> None:
        """All connections share it. Below IPv6's least MTU it would lose that protocol."""
        for_ipv6 = [route for cidr, route in routes.items() if ":" in cidr]
        least = min(route["mtu"] for route in routes.values())
        if read(noted := self._charon.folder / "mtu") != (
            mtu := str(max(least, _IPV6_MTU) if for_ipv6 else least)
        ):
            self._namespace.run("ip", "link", "set", "ipsec0", "mtu", mtu)
            write(noted, mtu)

    def _load(self, session: Any, named: dict[str, Any], summary: dict[str, Any]) -> dict[str, str]:
        """Returns why it refused each connection, by id."""
        from vici.exception import CommandException

        loaded, refused = {each.decode() for each in session.get_conns()["conns"]}, dict[str, str]()
        before = json.loads(read(self._wanted) or "{}")
        for name in loaded - named.keys():
            session.unload_conn({"name": name})
            self._charon.fault_file(name).unlink(missing_ok=True)
        for name in {each.decode() for each in session.get_shared()["keys"]} - named.keys():
            session.unload_shared({"id": name})
        for name in (each for each in named if each not in loaded or before.get(each) != summary[each]):
            key, settings, connections = (named[name][part] for part in ("key", "settings", "connections"))
            children = {
                _child_name(id_, child): child
                for id_, each in connections.items()
                for child in each["children"]
            }
            try:
                # With the local id as an owner too, one peer's key would let it pass for any other.
                owners = [settings["remote"]["id"]]
                session.load_shared({"id": name, "type": "IKE", "data": key, "owners": owners})
                session.load_conn({name: settings | {"children": children}})
            except CommandException as refusal:
                refused |= dict.fromkeys(connections, f"strongSwan refuses it: {refusal}")
        return refused

    def _keep_children(self, session: Any, name: str, connections: list[Any], sas: list[Sa]) -> None:
        from vici.exception import CommandException

        held = _children(sas)
        for child in held:
            if not any(child["name"].decode() in each["children"] for each in connections):
                _terminate(session, {"child-id": child["uniqueid"]})
        called = {child for each in connections if each["initiates"] for child in each["children"]}
        if not (missing := called - {each["name"].decode() for each in held}):
            return
        fault, connecting = self._charon.fault_file(name), [sa for sa in sas if sa["state"] == b"CONNECTING"]
        if read(fault).strip() == "key" and _written_at(fault) > _written_at(self._wanted):
            # IKEv1 would go on sending what the peer cannot read.
            for sa in connecting:
                _terminate(session, {"ike-id": sa["uniqueid"]})
        elif connecting or any("tasks-active" in sa or "tasks-queued" in sa for sa in sas):
            return
        for child_name in missing:
            # It goes on after the millisecond. With no timeout at all, this would wait for DNS.
            with suppress(CommandException):
                list(session.initiate({"ike": name, "child": child_name, "timeout": 1}))

    def _announce(self, wanted: ShimNamespace) -> None:
        """After a move, the physical switches must hear of its MAC before the peer can call it."""
        probes = (
            f"neighbour replace {each.nexthop} dev {INTERFACE} use" for each in wanted.routes if each.nexthop
        )
        with suppress(Refusal):
            self._namespace.run("ip", "-force", "-batch", "-", stdin=text_of(probes))

    def _down(self, name: str, initiates: bool, sas: list[Sa]) -> str:
        own, unmatched = (read(self._charon.fault_file(each)).strip() for each in (name, ""))
        if own == "proposal":
            return "esp" if any(sa["state"] == b"ESTABLISHED" for sa in sas) else "ike"
        return own or ("connecting" if initiates else f"waiting {unmatched}".strip())


def _routing(wanted: ShimNamespace, config: dict[str, Any], version: int) -> str:
    """Commands for `ip`. What the daemon sends from its own address takes the main table."""
    own = [each.ip for each in map(ip_interface, wanted.addresses) if each.version == version]
    router = _ROUTER[version]
    lines = [
        f"neighbour replace {router} lladdr {wanted.mac} dev {INTERFACE}",
        "rule flush protocol static",
        *(f"rule add from {address} priority 100 table main protocol static" for address in own),
    ]
    for side, table in _TABLES.items():
        routes = {cidr: each for cidr, each in config[side].items() if ip_network(cidr).version == version}
        lines += (f"address replace {each['source']} dev lo" for each in routes.values() if side == "local")
        # A table that has never had a route cannot be flushed.
        lines += f"route replace throw default table {table}", f"route flush table {table}"
        way = f"via {router} dev {INTERFACE} onlink table {table}"
        lines += (
            f"route add {cidr} {way} mtu {each['mtu']} src {each['source']}" for cidr, each in routes.items()
        )
        lines.append(f"rule add priority {table} table {table} protocol static")
    return text_of(lines)


def _digest(settings: object) -> str:
    return blake2b(json.dumps(settings).encode(), digest_size=8).hexdigest()


def _child_name(connection_id: str, child: dict[str, Any]) -> str:
    return f"{connection_id}.{_digest(child)}"


def _summary(connection_id: str, connection: dict[str, Any]) -> dict[str, Any]:
    """With only the pairs of prefixes of each child, by its name."""
    pairs = {
        _child_name(connection_id, child): list(map(list, product(child["local_ts"], child["remote_ts"])))
        for child in connection["children"]
    }
    return connection | {"children": pairs}


def _up(wanted: dict[str, list[list[str]]], sas: list[Sa]) -> str:
    """Nothing if it is down. Else "up", and the first pair of prefixes that no tunnel carries, if any."""
    agreed = {
        (local.decode(), remote.decode())
        for child in _children(sas)
        if child["name"].decode() in wanted
        for local, remote in product(child["local-ts"], child["remote-ts"])
    }
    if not agreed:
        return ""
    for pair in (each for pairs in wanted.values() for each in pairs if tuple(each) not in agreed):
        if not any(all(map(_covers, tunnel, pair)) for tunnel in agreed):
            return f"up {pair[0]} to {pair[1]}"
    return "up"


def _covers(selector: str, cidr: str) -> bool:
    with suppress(ValueError):  # the peer has narrowed it to a range, or to some ports
        outer, inner = ip_network(selector), ip_network(cidr)
        return inner.network_address in outer and inner.prefixlen >= outer.prefixlen
    return False


def _sas(session: Any) -> dict[str, list[Sa]] | None:
    """By the name of their connection. None while one is busy: to wait would hold up other namespaces."""
    total = int(session.stats()["ikesas"]["total"])
    listed = [each for event in session.list_sas({"noblock": "yes"}) for each in event.items()]
    if len(listed) < total:
        return None
    found: dict[str, list[Sa]] = defaultdict(list)
    for name, sa in listed:
        found[name].append(sa)
    return found


def _children(sas: list[Sa]) -> list[Sa]:
    """Those that carry traffic."""
    children = (child for sa in sas for child in sa["child-sas"].values())
    return [child for child in children if child["state"] in (b"INSTALLED", b"REKEYING", b"REKEYED")]


def _terminate(session: Any, which: dict[str, Any]) -> None:
    from vici.exception import CommandException

    with suppress(CommandException):  # it has just ended by itself
        list(session.terminate(which | {"force": "yes", "timeout": -1}))


def _written_at(path: Path) -> float:
    with suppress(FileNotFoundError):
        return path.stat().st_mtime
    return 0


SERVICES = (Strongswan,)
