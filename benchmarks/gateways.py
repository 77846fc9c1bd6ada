"""How long routers are out when their gateway node fails."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from benchmarks.measures import Figures, spread
from benchmarks.packets import OUTSIDE, add_outside_subnet, add_subnet, packet_lab
from benchmarks.tenants import Size
from benchmarks.workload import cloud_of
from controller.lab.errors import LabError
from controller.lab.guest import Guest
from controller.lab.lab import Lab
from controller.lab.ping import Ping
from controller.lab.plan import UNDERLAY
from controller.lab.sessions import await_sessions
from controller.lab.waiting import wait_until

_PING_SECONDS = 0.01


def outage_with_packets(samples: int) -> Figures:
    with packet_lab() as lab:
        router_id, guest = _route_a_guest(lab)

        timed = partial(outage, lab, router_id, guest)

        def cut(name: str) -> None:
            lab.nodes[name].cut(UNDERLAY)

        def join(name: str) -> None:
            lab.nodes[name].mend(UNDERLAY)

        killed = spread("gateway killed", [timed(lab.kill, lab.start) for _ in range(samples)])
        return killed | spread("underlay cut", [timed(cut, join) for _ in range(samples)])


def outage(
    lab: Lab, router_id: str, guest: Guest, fault: Callable[[str], None], mend: Callable[[str], None]
) -> float:
    """The milliseconds for which a fault of its router's gateway node keeps a guest from the outside."""
    _await_gateways(lab)
    wait_until(partial(_is_answered, guest), "the guest to reach the outside")
    active = lab.api.call("GET", f"/v2.0/routers/{router_id}/l3-agents")["agents"][0]["host"]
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
            _await_gateways(lab)
            api.call("POST", "/baryon/v1/rebalance")
            start = time.perf_counter()
            lab.kill("hv1")
            wait_until(lambda: not hosted(), "the routers to leave hv1")
            api.converge(all_nodes=False)
            times.append((time.perf_counter() - start) * 1000)
            lab.start("hv1")
        return {"routers on the gateway": moving} | spread("gateway killed", times)


def _route_a_guest(lab: Lab) -> tuple[str, Guest]:
    api, public, subnet = lab.api, add_outside_subnet(lab), add_subnet(lab)
    router = api.create("router", external_gateway_info={"network_id": public["network_id"]})
    api.act("router", router["id"], "add_router_interface", subnet_id=subnet["id"])
    return router["id"], lab.plug(api.create("port", network_id=subnet["network_id"])["id"], "hv3", "guest")


def _await_gateways(lab: Lab) -> None:
    lab.api.converge()
    await_sessions((lab.nodes["hv1"], lab.nodes["hv2"]), peers=min(len(lab.nodes) - 1, 4))
    await_sessions(list(lab.nodes.values())[2:5], peers=2)  # the witnesses


def _echoes(ping: Ping) -> bool:
    ping.send()
    return ping.listen(_PING_SECONDS)


def _is_answered(guest: Guest) -> bool:
    with closing(Ping(guest, OUTSIDE)) as ping:
        return _echoes(ping)
