"""baryon topology"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated

import typer

from controller.cli.client import Controller
from controller.cli.display import Reply, show
from controller.cli.output import AsJson, print_json, say
from controller.logs import printable


def topology(
    project: Annotated[str | None, typer.Option(metavar="ID", help="Only this project's.")] = None,
    dot: Annotated[bool, typer.Option("--dot", help="Print a graph for Graphviz.")] = False,
    as_json: AsJson = False,
) -> None:
    """Draw networks, routers and ports.

    Example: baryon topology --dot | dot -Tsvg > cloud.svg
    """
    cloud = Controller().call("GET", "/topology", query={"project": project} if project else None)
    if as_json:
        print_json(cloud)
    elif dot:
        typer.echo("\n".join(_graph(cloud)))
    elif roots := _Forest(cloud).roots():
        for root in roots:
            root.draw("", "")
    else:
        say("There are no networks or routers.")


def _network_text(network: Reply) -> str:
    notes = [*network["subnets"], network["segment"], *(["external"] if network["external"] else ())]
    return f"network {network['name']} ({', '.join(notes)})"


def _place_text(port: Reply) -> str:
    floating = [f"floating {each}" for each in port.get("floating_ips", ())]
    return " ".join([*port["addresses"], *floating, *([f"on {port['node']}"] if port["node"] else ())])


def _port_text(port: Reply) -> str:
    kind = (
        port["device_owner"].removeprefix("network:")
        if port["device_owner"].startswith("network:")
        else "port"
    )
    return f"{kind} {port['name']} {_place_text(port)} {port['status']}"


@dataclass
class _Branch:
    text: str
    colour: str
    children: list["_Branch"] = field(default_factory=list)

    def draw(self, lead: str, indent: str) -> None:
        show(lead, (self.text, self.colour))
        for child in self.children:
            is_last = child is self.children[-1]
            child.draw(indent + ("└── " if is_last else "├── "), indent + ("    " if is_last else "│   "))


class _Forest:
    """External networks, then their routers, then what lies behind those. Each is unfolded once."""

    def __init__(self, cloud: Reply) -> None:
        self._networks = {network["id"]: network for network in cloud["networks"]}
        self._routers, self._drawn = cloud["routers"], set[str]()
        self._behind: dict[str, list[tuple[Reply, Reply]]] = defaultdict(list)
        for router in self._routers:
            for link in (each for each in router["links"] if each["gateway"]):
                self._behind[link["network_id"]].append((router, link))

    def roots(self) -> list[_Branch]:
        roots = [
            self._network(each)
            for each in self._networks.values()
            if each["external"] and each["id"] not in self._drawn
        ]
        roots += [self._router(each, "") for each in self._routers if each["id"] not in self._drawn]
        return roots + [
            self._network(each) for each in self._networks.values() if each["id"] not in self._drawn
        ]

    def _network(self, network: Reply) -> _Branch:
        if network["id"] in self._drawn:
            return _Branch(f"network {network['name']} (drawn above)", "dim")
        self._drawn.add(network["id"])
        ports = [
            _Branch(_port_text(port), "" if port["status"] == "ACTIVE" else "red")
            for port in network["ports"]
        ]
        routers = [
            self._router(router, f" {_place_text(link)}") for router, link in self._behind[network["id"]]
        ]
        return _Branch(_network_text(network), "cyan", ports + routers)

    def _router(self, router: Reply, place: str) -> _Branch:
        self._drawn.add(router["id"])
        inside = dict.fromkeys(link["network_id"] for link in router["links"] if not link["gateway"])
        networks = [self._network(self._networks[each]) for each in inside]
        return _Branch(f"router {router['name']}{place} {router['status']}", "yellow", networks)


def _quoted(text: str) -> str:
    return '"' + printable(text).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'


def _graph(cloud: Reply) -> Iterator[str]:
    yield "graph baryon {"
    yield "  rankdir=LR;"
    for network in cloud["networks"]:
        yield f'  "{network["id"]}" [shape=box, label={_quoted(_network_text(network))}];'
        for port in network["ports"]:
            yield f'  "{port["id"]}" [shape=plaintext, label={_quoted(_port_text(port))}];'
            yield f'  "{network["id"]}" -- "{port["id"]}";'
    for router in cloud["routers"]:
        yield f'  "{router["id"]}" [shape=ellipse, label={_quoted("router " + router["name"])}];'
        for link in router["links"]:
            ends = (
                (link["network_id"], router["id"]) if link["gateway"] else (router["id"], link["network_id"])
            )
            yield f'  "{ends[0]}" -- "{ends[1]}" [label={_quoted(_place_text(link))}];'
    yield "}"
