"""How long what-if takes for a large project in a large cloud. Most of its switches are simulated."""

import time
from pathlib import Path
from statistics import median

from benchmarks.measures import Figures
from benchmarks.simulated_cloud import SimulatedCloud, stored_cloud
from benchmarks.starts import start_controller
from benchmarks.tenants import PORTS_A_FLOATING_IP, Size
from benchmarks.usage import await_quiet, cpu_seconds
from benchmarks.workload import Cloud, add_network, add_router, create_all, tcp_rule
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

        def ask(change: Resource, listen: int) -> tuple[float, float]:
            """Its time, and the controller's CPU for it."""
            await_quiet(pids := cloud.controller.server.pids())
            start, used = time.perf_counter(), cpu_seconds(pids)
            answer = api.call("POST", "/baryon/v1/what-if", {"requests": [change], "listen": listen})
            if answer["unjudged"] or not (answer["lost"] or answer["gained"]):
                raise LabError(f"What-if found no effect of {change}: {answer['unjudged']}")
            return (time.perf_counter() - start) * 1000, (cpu_seconds(pids) - used) * 1000

        def measure(name: str, change: Resource, listen: int = 0, times: int = samples) -> Figures:
            took, cpu = zip(*(ask(change, listen) for _ in range(times)), strict=True)
            return {f"{name} (ms)": median(took), f"{name}, CPU (ms)": median(cpu)}

        first = next(iter(changes.values()))
        figures = measure("the first answer after a start", first, times=1)
        for name, change in changes.items():
            figures |= measure(name, change)
        figures |= measure("delete a rule, listening for 1 s", first, listen=1)
        figures |= measure("add a rule, which loses nothing to listen for", changes["add a rule"], listen=1)
        removal = _add_firewall(cloud)
        cloud.converge()
        return figures | measure("remove a firewall's rule", removal)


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

    return {
        "delete a rule": _request("DELETE", f"security-group-rules/{to_db['id']}"),
        "add a rule": _request("POST", "security-group-rules", security_group_rule=tcp_rule(web, 80)),
        "change a port's groups": _request(
            "PUT", f"ports/{ports[1]['id']}", port={"security_groups": [db["id"]]}
        ),
        "remove a router's interface": _request(
            "PUT", f"routers/{router['id']}/remove_router_interface", subnet_id=subnet["id"]
        ),
    }


def _add_firewall(cloud: Cloud) -> Resource:
    """On the project's router. Returns the removal of one of its rules."""

    def create(kind: str, plural: str, **fields: object) -> str:
        body = {kind: {"project_id": _PROJECT, **fields}}
        return str(cloud.api.call("POST", f"/v2.0/fwaas/{plural}", body)[kind]["id"])

    rules = [
        create("firewall_rule", "firewall_rules", action="allow", protocol="tcp", destination_port=port)
        for port in ("8080", "22", "443", "5432")
    ]
    policy = create("firewall_policy", "firewall_policies", firewall_rules=rules)
    interfaces = cloud.api.list("port", project_id=_PROJECT, device_owner="network:router_interface")
    policies = {f"{way}_firewall_policy_id": policy for way in ("ingress", "egress")}
    create("firewall_group", "firewall_groups", ports=[each["id"] for each in interfaces], **policies)
    return _request("PUT", f"fwaas/firewall_policies/{policy}/remove_rule", firewall_rule_id=rules[0])


def _request(method: str, path: str, **body: object) -> Resource:
    return {"method": method, "path": f"/v2.0/{path}", "body": body or None}
