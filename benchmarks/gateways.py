"""python -m benchmarks.gateways"""

import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from benchmarks.measures import Figures
from benchmarks.report import print_results, write_results
from benchmarks.workload import Size, cloud_of
from controller.cli.output import Exit, fail
from controller.lab.errors import LabError
from controller.lab.guest import Guest
from controller.lab.lab import Lab
from controller.lab.ping import Ping
from controller.lab.plan import UNDERLAY
from controller.lab.sessions import await_sessions
from controller.lab.waiting import wait_until

_OUTSIDE = "203.0.113.1"
_PING_SECONDS = 0.01


def gateways(
    nodes: Annotated[int, typer.Option(min=3, help="Sandbox nodes, with --ports.")] = 25,
    ports: Annotated[
        int | None, typer.Option(min=1, help="Measure a sandbox with this many ports, not real packets.")
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="How often each fault is made.")] = 20,
    output: Annotated[Path, typer.Option(dir_okay=False, help="Where the JSON goes.")] = Path(
        "gateways.json"
    ),
) -> None:
    """Measure how long routers are out when their gateway node fails."""
    try:
        size = Size(nodes, ports) if ports else Size(3, 1)
        results = {size: _in_a_sandbox(size, samples) if ports else _with_packets(samples)}
        print_results(results)
        write_results(results, samples, output)
    except (LabError, OSError) as error:
        fail(str(error), Exit.FAILED)


def _with_packets(samples: int) -> Figures:
    with tempfile.TemporaryDirectory(prefix="baryon-") as folder, Lab.up(Path(folder) / "lab") as lab:
        router_id, guest = _route_a_guest(lab)

        def outage(fault: Callable[[str], None], mend: Callable[[str], None]) -> float:
            _await_gateways(lab)
            wait_until(partial(_is_answered, guest), "the guest to reach the outside")
            active = lab.api.call("GET", f"/v2.0/routers/{router_id}/l3-agents")["agents"][0]["host"]
            start = time.perf_counter()
            fault(active)
            with closing(Ping(guest, _OUTSIDE)) as ping:
                wait_until(partial(_echoes, ping), "the guest to reach the outside again")
            took = time.perf_counter() - start
            mend(active)
            return took

        def cut(name: str) -> None:
            lab.nodes[name].cut(UNDERLAY)

        def join(name: str) -> None:
            lab.nodes[name].mend(UNDERLAY)

        killed = _summary("gateway killed", [outage(lab.kill, lab.start) for _ in range(samples)])
        return killed | _summary("underlay cut", [outage(cut, join) for _ in range(samples)])


def _in_a_sandbox(size: Size, samples: int) -> Figures:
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
            times.append(time.perf_counter() - start)
            lab.start("hv1")
        return {"routers on the gateway": moving} | _summary("gateway killed", times)


def _route_a_guest(lab: Lab) -> tuple[str, Guest]:
    api, flat = lab.api, {"provider:network_type": "flat", "provider:physical_network": "public"}
    public, inside = api.create("network", **flat, **{"router:external": True}), api.create("network")
    _, subnet = (
        api.create("subnet", network_id=network["id"], ip_version=4, cidr=cidr, enable_dhcp=False)
        for network, cidr in ((public, "203.0.113.0/24"), (inside, "10.0.0.0/24"))
    )
    router = api.create("router", external_gateway_info={"network_id": public["id"]})
    api.act("router", router["id"], "add_router_interface", subnet_id=subnet["id"])
    return router["id"], lab.plug(api.create("port", network_id=inside["id"])["id"], "hv3", "guest")


def _await_gateways(lab: Lab) -> None:
    lab.api.converge()
    await_sessions((lab.nodes["hv1"], lab.nodes["hv2"]), peers=min(len(lab.nodes) - 1, 4))
    await_sessions(list(lab.nodes.values())[2:5], peers=2)  # the witnesses


def _echoes(ping: Ping) -> bool:
    ping.send()
    return ping.listen(_PING_SECONDS)


def _is_answered(guest: Guest) -> bool:
    with closing(Ping(guest, _OUTSIDE)) as ping:
        return _echoes(ping)


def _summary(fault: str, seconds: list[float]) -> Figures:
    return {f"{fault}, median (ms)": median(seconds) * 1000, f"{fault}, worst (ms)": max(seconds) * 1000}


if __name__ == "__main__":
    typer.run(gateways)
