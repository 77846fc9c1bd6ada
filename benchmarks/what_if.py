"""How long what-if takes for a large project in a large cloud. Most of its switches are simulated."""

import time
from pathlib import Path
from statistics import median

from benchmarks.measures import Figures
from benchmarks.simulated_cloud import SimulatedCloud, stored_cloud
from benchmarks.starts import start_controller
from benchmarks.tenants import PORTS_A_FLOATING_IP, Size
from benchmarks.workload import add_network, add_router, create_all, tcp_rule
from controller.lab.api import Resource
from controller.lab.errors import LabError

_PROJECT = "asking"


def measure_what_if(size: Size, ports: int, samples: int, cache: Path | None) -> Figures:
    with stored_cloud(size, cache) as simulated:
        cloud, api = simulated.cloud, simulated.cloud.api
        simulated.plug(cloud.ports)
        start_controller(cloud)
        cloud.converge()
        changes = _add_project(simulated, ports)
        cloud.converge()

        def ask(change: Resource, listen: int) -> float:
            start = time.perf_counter()
            answer = api.call("POST", "/baryon/v1/what-if", {"requests": [change], "listen": listen})
            if answer["unjudged"] or not (answer["lost"] or answer["gained"]):
                raise LabError(f"What-if found no effect of {change}: {answer['unjudged']}")
            return (time.perf_counter() - start) * 1000

        first = next(iter(changes.values()))
        figures = {"the first answer after a start (ms)": ask(first, 0)}
        for name, change in changes.items():
            figures[f"{name}, median (ms)"] = median(ask(change, 0) for _ in range(samples))
        figures["the first of those, listening for 1 s (ms)"] = median(ask(first, 1) for _ in range(samples))
        return figures


def _add_project(simulated: SimulatedCloud, count: int) -> dict[str, Resource]:
    """Three tiers on two networks, scattered over the nodes. Returns some changes to it."""
    cloud, api, hosts = simulated.cloud, simulated.cloud.api, simulated.roles.ordinary
    [public], own = api.list("network", **{"router:external": True}), {"project_id": _PROJECT}
    router = add_router(cloud, _PROJECT, public)
    front, back = (add_network(cloud, _PROJECT, f"172.16.{third}.0/22", router) for third in (0, 4))
    web, app, db = (api.create("security_group", name=name, **own) for name in ("web", "app", "db"))
    rules = [tcp_rule(web, 443), tcp_rule(app, 8080) | {"remote_group_id": web["id"]}]
    rules += [tcp_rule(each, 22) | {"remote_ip_prefix": "198.51.100.0/24"} for each in (web, app, db)]
    rules += [tcp_rule(db, 5432) | {"remote_group_id": app["id"]}]
    *_, to_db = [api.create("security_group_rule", **each) for each in rules]
    tiers = [(front, web), (back, app), (back, db)]
    wanted = [
        {"network_id": tiers[n % 3][0]["id"], "security_groups": [tiers[n % 3][1]["id"]], **own}
        | {"device_owner": "compute:nova", "binding:host_id": hosts[n % len(hosts)]}
        for n in range(count)
    ]
    simulated.plug(ports := create_all(cloud, "port", wanted))
    floating = [
        {"floating_network_id": public["id"], "port_id": each["id"], **own}
        for each in ports[::3][: count // PORTS_A_FLOATING_IP]
    ]
    create_all(cloud, "floatingip", floating)
    [subnet] = api.list("subnet", network_id=back["id"])

    def request(method: str, path: str, **body: object) -> Resource:
        return {"method": method, "path": f"/v2.0/{path}", "body": body or None}

    return {
        "delete a rule": request("DELETE", f"security-group-rules/{to_db['id']}"),
        "add a rule": request("POST", "security-group-rules", security_group_rule=tcp_rule(web, 80)),
        "change a port's groups": request(
            "PUT", f"ports/{ports[1]['id']}", port={"security_groups": [db["id"]]}
        ),
        "remove a router's interface": request(
            "PUT", f"routers/{router['id']}/remove_router_interface", subnet_id=subnet["id"]
        ),
    }
