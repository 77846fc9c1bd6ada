"""How long routers are out when their gateway node fails."""

import os
import re
import socket
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import product
from statistics import mean

from benchmarks.connections import Connections
from benchmarks.measures import Figures, spread
from benchmarks.packets import OUTSIDE, add_outside_subnet, add_subnet, packet_lab
from benchmarks.tenants import Size
from benchmarks.workload import cloud_of
from controller.lab.errors import LabError
from controller.lab.guest import Guest
from controller.lab.lab import Lab
from controller.lab.ping import Ping
from controller.lab.plan import PUBLIC, UNDERLAY
from controller.lab.sessions import await_sessions, sessions
from controller.lab.waiting import wait_until
from controller.lab.wires import socket_name

_PING_SECONDS, _SURVIVAL_SECONDS, _BURST = 0.01, 20, 32


def outage_with_packets(samples: int, routers: int, entries: int) -> Figures:
    with packet_lab() as lab:
        router_id, [guest] = route_guests(lab)
        timed, times = partial(outage, lab, router_id, guest), []
        gateway = lab.api.get("router", router_id)["external_gateway_info"]
        for _ in range(samples):
            lab.api.update("router", router_id, external_gateway_info={})
            await_gateways(lab)
            lab.api.update("router", router_id, external_gateway_info={"network_id": gateway["network_id"]})
            times.append(_time_fault(lab, router_id, guest, lab.kill, lab.start))
        figures = spread("killed just after the first router", times)
        figures |= spread("gateway killed", [timed(lab.kill, lab.start) for _ in range(samples)])
        figures |= spread("underlay cut", [timed(*_cutting(lab, UNDERLAY)) for _ in range(samples)])
        _add_routers(lab, gateway["network_id"], routers - 1)
        times = []
        for _ in range(samples):
            await_gateways(lab)
            _gather_routers(lab, active := active_node(lab, router_id))
            _fill_conntrack(lab, guest, active, entries)
            times.append(timed(lab.kill, lab.start))
        return figures | spread(f"killed with {routers} routers and {entries:,} entries", times)


def outage_of_the_uplink(samples: int) -> Figures:
    with packet_lab() as lab:
        router_id, [guest] = route_guests(lab)

        def isolate(name: str, master: str) -> None:
            lab.wires.netns.ip(f"link set dev {socket_name(lab.nodes[name], PUBLIC)} {master}")

        def timed(fault: Callable[[str], None], mend: Callable[[str], None]) -> float:
            wait_until(
                lambda: "gets no answer" not in str(lab.api.call("GET", "/baryon/v1/overview")["mistakes"]),
                "both gateways to hear the upstream router",
            )
            return outage(lab, router_id, guest, fault, mend)

        silence = partial(isolate, master="nomaster"), partial(isolate, master=f"master {PUBLIC}")
        figures = spread("external link down", [timed(*_cutting(lab, PUBLIC)) for _ in range(samples)])
        return figures | spread("upstream silent for one node", [timed(*silence) for _ in range(samples)])


def survival(count: int) -> Figures:
    """Each move has connections of its own, from four instances to one port of one server."""
    figures: Figures = {}
    with packet_lab() as lab:
        router_id, guests = route_guests(lab, 4)

        def drain(name: str, drained: bool) -> None:
            lab.api.update("node", name, drained=drained)

        def has_left(name: str) -> bool:
            return active_node(lab, router_id) != name

        moves: dict[str, tuple[Callable[[str], None], Callable[[str], None]]] = {
            "death": (lab.kill, lab.start),
            "drain": (partial(drain, drained=True), partial(drain, drained=False)),
        }
        for (name, (fault, mend)), first in product(moves.items(), ("outside", "instance")):
            await_gateways(lab)
            wait_until(lambda: all(map(_is_answered, guests)), "the guests to reach the outside")
            with closing(Connections(guests, lab.outside, OUTSIDE, port=7000 + len(figures))) as connections:
                connections.open(count, clash_every=4)
                active = active_node(lab, router_id)
                fault(active)
                wait_until(partial(has_left, active), "the router to move")
                lab.api.converge(all_nodes=False)
                case = f"{name}, {first} first"
                figures[f"{case}: of {count}, given another port"] = connections.translated_ports
                figures[f"{case}: survive"] = connections.survivors(first == "outside", _SURVIVAL_SECONDS)
                figures[f"{case}: packets to another instance"] = connections.misdelivered()
            mend(active)
    return figures


def false_failovers(minutes: float) -> Figures:
    """The machine is as busy as you make it."""
    with packet_lab() as lab:
        route_guests(lab)
        await_gateways(lab)
        log, loads = lab.controllers["controller1"].server.log, []
        flaps, lines = _flaps(lab), len(log.read_text().splitlines())
        end = time.monotonic() + minutes * 60
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 10))
            loads.append(os.getloadavg()[0])
        news = log.read_text().splitlines()[lines:]
        return {
            "minutes": minutes,
            "load average, mean": mean(loads),
            "load average, most": max(loads),
            "changes of BFD sessions": _flaps(lab) - flaps,
            "false failovers": sum("have lost it" in line or "upstream router" in line for line in news),
        }


def outage(
    lab: Lab, router_id: str, guest: Guest, fault: Callable[[str], None], mend: Callable[[str], None]
) -> float:
    """The milliseconds for which a fault of its router's gateway node keeps a guest from the outside."""
    await_gateways(lab)
    return _time_fault(lab, router_id, guest, fault, mend)


def _time_fault(
    lab: Lab, router_id: str, guest: Guest, fault: Callable[[str], None], mend: Callable[[str], None]
) -> float:
    wait_until(partial(_is_answered, guest), "the guest to reach the outside")
    active = active_node(lab, router_id)
    start = time.perf_counter()
    fault(active)
    with closing(Ping(guest, OUTSIDE)) as ping:
        wait_until(partial(_echoes, ping), "the guest to reach the outside again")
    took = (time.perf_counter() - start) * 1000
    mend(active)
    return took


def outage_in_a_sandbox(size: Size, samples: int) -> Figures:
    with cloud_of(size) as cloud:
        lab, api, times = cloud.lab, cloud.api, []
        [agent] = api.list("agent", agent_type="L3 agent", host="hv1")

        def hosted() -> int:
            return len(api.call("GET", f"/v2.0/agents/{agent['id']}/l3-routers")["routers"])

        if (moving := hosted()) < 2:
            raise LabError("With so few routers, none would return to hv1. Give it 200 ports or more.")
        for _ in range(samples):
            await_gateways(lab)
            api.call("POST", "/baryon/v1/rebalance")
            start = time.perf_counter()
            lab.kill("hv1")
            wait_until(lambda: not hosted(), "the routers to leave hv1")
            api.converge(all_nodes=False)
            times.append((time.perf_counter() - start) * 1000)
            lab.start("hv1")
        return {"routers on the gateway": moving} | spread("gateway killed", times)


def active_node(lab: Lab, router_id: str) -> str:
    return str(lab.api.call("GET", f"/v2.0/routers/{router_id}/l3-agents")["agents"][0]["host"])


def route_guests(lab: Lab, count: int = 1) -> tuple[str, list[Guest]]:
    """Without port security, which would hide a packet that came to the wrong one."""
    api, public, subnet = lab.api, add_outside_subnet(lab), add_subnet(lab, port_security_enabled=False)
    router = api.create("router", external_gateway_info={"network_id": public["network_id"]})
    api.act("router", router["id"], "add_router_interface", subnet_id=subnet["id"])
    ports = api.create_many("port", [{"network_id": subnet["network_id"]}] * count)
    return router["id"], [lab.plug(port["id"], "hv3", f"guest{n}") for n, port in enumerate(ports)]


def _cutting(lab: Lab, wire: str) -> tuple[Callable[[str], None], Callable[[str], None]]:
    return lambda name: lab.nodes[name].cut(wire), lambda name: lab.nodes[name].mend(wire)


def _add_routers(lab: Lab, public_id: str, count: int) -> None:
    """Each with a network of its own."""
    for router in lab.api.create_many(
        "router", [{"external_gateway_info": {"network_id": public_id}}] * count
    ):
        lab.api.act("router", router["id"], "add_router_interface", subnet_id=add_subnet(lab)["id"])


def _gather_routers(lab: Lab, name: str) -> None:
    other = "hv2" if name == "hv1" else "hv1"
    for drained in True, False:
        lab.api.update("node", other, drained=drained)
        lab.api.converge()


def _fill_conntrack(lab: Lab, guest: Guest, node: str, entries: int) -> None:
    """With datagrams that the upstream router discards, at a pace that the userspace datapath keeps."""
    ovs = lab.nodes[node].ovs
    with guest.entered(), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for number in range(4 * entries):
            if number % _BURST == 0 and int(ovs.appctl("dpctl/ct-get-nconns")) >= entries:
                return
            sender.sendto(b"", (f"198.51.100.{1 + number // 60000}", 1024 + number % 60000))
    raise LabError(f"{node} does not hold {entries} conntrack entries.")


def _flaps(lab: Lab) -> int:
    statuses = " ".join(each for node in lab.nodes.values() for each in sessions(node))
    return sum(map(int, re.findall(r"flap_count=(\d+)", statuses)))


def await_gateways(lab: Lab) -> None:
    lab.api.converge()
    await_sessions((lab.nodes["hv1"], lab.nodes["hv2"]), peers=min(len(lab.nodes) - 1, 4))
    await_sessions(list(lab.nodes.values())[2:5], peers=2)  # the witnesses


def _echoes(ping: Ping) -> bool:
    ping.send()
    return ping.listen(_PING_SECONDS)


def _is_answered(guest: Guest) -> bool:
    with closing(Ping(guest, OUTSIDE)) as ping:
        return _echoes(ping)
