"""baryon node, and baryon rebalance"""

import time
from typing import Annotated, Any
from urllib.parse import quote

import typer

from controller.cli.client import Controller
from controller.cli.output import AsJson, Exit, fail, print_json, print_table, say, warn

COMMANDS = typer.Typer()
_node = typer.Typer(
    help="Add, list, change and remove the hosts that run Open vSwitch.", no_args_is_help=True
)
COMMANDS.add_typer(_node, name="node")

_POLL_SECONDS = 0.1
_TAKE_OVER = "--take-over"

_Existing = Annotated[str, typer.Argument(metavar="NAME", help="The node's name or id.")]
_OVSDB = typer.Option(metavar="ADDRESS", help="Its ovsdb-server: ssl:IP:PORT, tcp:IP:PORT or unix:PATH.")
_TUNNEL_IP = typer.Option(metavar="IP", help="Its IPv4 address on the underlay.")
_ZONE = typer.Option(metavar="AZ", help="Its availability zone. A new node's is nova.")
_Mappings = Annotated[
    list[str] | None,
    typer.Option("--bridge-mapping", metavar="PHYSNET:BRIDGE", help="A provider bridge. Repeat for more."),
]
_DatapathType = Annotated[
    str | None, typer.Option(metavar="TYPE", help="system, netdev, or auto: that of its bridges.")
]
_TakeOver = Annotated[
    bool, typer.Option(_TAKE_OVER, help="Replace the flows of bridges that something else is using.")
]
_Force = Annotated[bool, typer.Option("--force", help="Go ahead although it cuts instances off.")]
_Patience = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, help="How long to wait for the node to connect.")
]


@_node.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What binding:host_id calls the host.")],
    ovsdb: Annotated[str, _OVSDB],
    tunnel_ip: Annotated[str, _TUNNEL_IP],
    mappings: _Mappings = None,
    gateway: Annotated[bool, typer.Option("--gateway", help="It may host routers' gateways.")] = False,
    zone: Annotated[str | None, _ZONE] = None,
    datapath_type: _DatapathType = None,
    take_over: _TakeOver = False,
    timeout: _Patience = 10,
    as_json: AsJson = False,
) -> None:
    """Add a host. Baryon makes its bridges, and says what stands in the way."""
    fields = {
        "name": name,
        "ovsdb": ovsdb,
        "tunnel_ip": tunnel_ip,
        "bridge_mappings": _as_list(_parse_mappings(mappings)),
        "gateway": gateway,
        "take_over": take_over,
        **({} if zone is None else {"availability_zone": zone}),
        **_datapath(datapath_type),
    }
    controller = Controller()
    node = controller.call("POST", "/nodes", body={"node": fields})["node"]
    node = _await_contact(controller, node, timeout)
    for problem in node["problems"]:
        if _TAKE_OVER in problem:
            controller.call("DELETE", _path(node["id"]))
            fail(f"{problem} The node was not added, and its switch is as it was.", Exit.WRONG_CALL)
    _tell("Added", node, as_json)


@_node.command("list")
def list_nodes(as_json: AsJson = False) -> None:
    """Show every node, and what is wrong with it."""
    controller = Controller()
    stored = sorted(controller.call("GET", "/nodes")["nodes"], key=lambda node: node["name"])
    statuses = _statuses(controller)
    nodes = [_with_status(node, statuses) for node in stored]
    if as_json:
        print_json(nodes)
        return
    print_table(
        ("NAME", "STATE", "OVSDB", "TUNNEL IP", "GATEWAY", "ZONE", "FLOWS", "MAPPINGS"),
        list(map(_row, nodes)),
    )
    for node in nodes:
        for problem in node["problems"]:
            say(problem)


@_node.command("set")
def set_node(
    name: _Existing,
    ovsdb: Annotated[str | None, _OVSDB] = None,
    tunnel_ip: Annotated[str | None, _TUNNEL_IP] = None,
    mappings: _Mappings = None,
    unmapped: Annotated[
        list[str] | None,
        typer.Option("--no-bridge-mapping", metavar="PHYSNET", help="Drop a mapping. The others stay."),
    ] = None,
    gateway: Annotated[
        bool | None, typer.Option("--gateway/--no-gateway", help="Whether it may host routers' gateways.")
    ] = None,
    drain: Annotated[
        bool | None,
        typer.Option(
            "--drain/--no-drain", help="Move routers, DHCP and load balancers off, and keep them off."
        ),
    ] = None,
    zone: Annotated[str | None, _ZONE] = None,
    datapath_type: _DatapathType = None,
    take_over: _TakeOver = False,
    force: _Force = False,
    timeout: _Patience = 10,
    as_json: AsJson = False,
) -> None:
    """Change a node. What is not named stays as it is. A change that would cut instances off is refused."""
    given = {
        "ovsdb": ovsdb,
        "tunnel_ip": tunnel_ip,
        "gateway": gateway,
        "availability_zone": zone,
        "drained": drain,
        "take_over": take_over or None,
    }
    fields: dict[str, Any] = {field: value for field, value in given.items() if value is not None}
    fields |= _datapath(datapath_type)
    added = _parse_mappings(mappings)
    if not (fields or added or unmapped):
        fail(f"nothing to change on {name}. See: baryon node set --help", Exit.WRONG_CALL)
    controller = Controller()
    if added or unmapped:
        node = controller.call("GET", _path(name))["node"]
        kept = {each["physical_network"]: each["bridge"] for each in node["bridge_mappings"]}
        for physical_network in set(unmapped or ()):
            if kept.pop(physical_network, None) is None:
                others = f" It maps: {', '.join(kept)}." if kept else ""
                fail(f"{node['name']} has no mapping for '{physical_network}'.{others}", Exit.WRONG_CALL)
        fields["bridge_mappings"] = _as_list(kept | added)
    node = controller.call("PUT", _path(name), body={"node": fields | {"force": force}})["node"]
    _tell("Changed", _await_contact(controller, node, timeout), as_json)


@_node.command()
def remove(
    name: _Existing,
    clean: Annotated[bool, typer.Option("--clean", help="Also take away its bridges and ports.")] = False,
    force: _Force = False,
    as_json: AsJson = False,
) -> None:
    """Forget a node, and take its flows away. One that instances depend on is refused."""
    controller = Controller()
    node = controller.call("GET", _path(name))["node"]
    if clean:
        controller.call("POST", f"{_path(node['id'])}/clean", query={"force": force})
    else:
        controller.call("DELETE", _path(node["id"]), query={"force": force})
        _catch_up(controller)
    if as_json:
        print_json({"id": node["id"], "name": node["name"], "cleaned": clean})
    elif clean:
        say(f"Removed {node['name']}, and what Baryon made there.")
    elif node["alive"]:
        say(f"Removed {node['name']}. Its bridges stay, and carry nothing for instances.")
    else:
        say(f"Removed {node['name']}. It does not answer: its flows go if its bridges ever connect again.")


@_node.command()
def move(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the steps, and take none.")] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Put the instances back on their old bridges.")
    ] = False,
    finish: Annotated[
        bool, typer.Option("--finish", help="Remove the old bridges. That cannot be undone.")
    ] = False,
    gateway: Annotated[
        bool, typer.Option("--gateway", help="With --finish: become a gateway node, so that Baryon routes.")
    ] = False,
    force: _Force = False,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How long a port may wait for its flows.")
    ] = 10,
) -> None:
    """Move this host's running instances from Neutron's brq or qbr bridges to br-int.

    Run it as root on the node. After an interruption, run it again.
    """
    from controller.apps.nodes.moving import finishing, moving, undoing
    from controller.apps.nodes.moving.host import Host, only_run
    from controller.apps.nodes.moving.plan import carry_out

    if undo and finish:
        fail("give --undo or --finish, not both.", Exit.WRONG_CALL)
    if gateway and not finish:
        fail("--gateway goes with --finish, once every host has moved.", Exit.WRONG_CALL)
    with only_run():
        host = Host()
        if finish:
            plan = finishing.plan(host, gateway, force)
        else:
            plan = undoing.plan(host, force) if undo else moving.plan(host, force, timeout)
        carry_out(plan, dry_run)


def _path(name: str) -> str:
    name = name.strip()
    if not name.strip(".") or "/" in name:
        fail(f"{name!r} is not a node's name or id. See them with: baryon node list", Exit.WRONG_CALL)
    return f"/nodes/{quote(name, errors='replace')}"


def _parse_mappings(texts: list[str] | None) -> dict[str, str]:
    """Each may be a list with commas, as Neutron's bridge_mappings is."""
    mappings: dict[str, str] = {}
    for text in (part for each in texts or () for part in each.split(",")):
        physical_network, _, bridge = (part.strip() for part in text.partition(":"))
        if not (physical_network and bridge):
            fail(f"--bridge-mapping: {text!r} is not PHYSNET:BRIDGE, such as public:br-ex", Exit.WRONG_CALL)
        if mappings.setdefault(physical_network, bridge) != bridge:
            fail(
                f"--bridge-mapping: {physical_network!r} is mapped twice. Give it one bridge.",
                Exit.WRONG_CALL,
            )
    return mappings


def _as_list(mappings: dict[str, str]) -> list[dict[str, str]]:
    return [{"physical_network": name, "bridge": bridge} for name, bridge in mappings.items()]


def _datapath(text: str | None) -> dict[str, str | None]:
    return {} if text is None else {"datapath_type": None if text.lower() == "auto" else text}


def _statuses(controller: Controller) -> dict[str, Any]:
    return {status["name"]: status for status in controller.call("GET", "/status")["nodes"]}


def _with_status(node: dict[str, Any], statuses: dict[str, Any]) -> dict[str, Any]:
    unknown = {"connected": False, "lagging": False, "flows": 0, "problems": []}
    return {**node, **statuses.get(node["name"], unknown)}


def _catch_up(controller: Controller, timeout: float = 3) -> None:
    controller.call("GET", "/converged", query={"timeout": min(timeout, 3)}, takes=3, also_accept=[504])


def _await_contact(controller: Controller, node: dict[str, Any], timeout: float) -> dict[str, Any]:
    """Wait until the node is connected, or the controller knows why it is not."""
    deadline = time.monotonic() + timeout
    # Until the controller has taken in the change, its status describes the node as it was.
    _catch_up(controller, timeout)
    while True:
        seen = _with_status(node, _statuses(controller))
        if seen["connected"] or seen["problems"] or time.monotonic() >= deadline:
            return seen
        time.sleep(_POLL_SECONDS)


def _tell(verb: str, node: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(node)
    else:
        state = ("connected" if node["connected"] else "not connected") + (", and drained" * node["drained"])
        say(f"{verb} {node['name']}. It is {state}.")
    for problem in node["problems"]:
        warn(problem)
    if not (node["connected"] or node["problems"]):
        warn(
            f"{node['name']}: its bridges have not connected yet. If that lasts, "
            "check that it can reach the controller's advertised_openflow address."
        )


def _row(node: dict[str, Any]) -> tuple[str, ...]:
    state = "disconnected" if not node["connected"] else "lagging" if node["lagging"] else "connected"
    mappings = ",".join(f"{each['physical_network']}:{each['bridge']}" for each in node["bridge_mappings"])
    return (
        node["name"],
        f"{state},drained" if node["drained"] else state,
        node["ovsdb"],
        node["tunnel_ip"],
        "yes" if node["gateway"] else "no",
        node["availability_zone"],
        str(node["flows"]),
        mappings or "-",
    )


@COMMANDS.command()
def rebalance(as_json: AsJson = False) -> None:
    """Even out routers, DHCP servers and load balancers over the nodes that can take them.

    Open connections through what moves are cut. Example: baryon rebalance
    """
    outcome = Controller().call("POST", "/rebalance", takes=60)
    if as_json:
        print_json(outcome)
    elif moves := outcome["moves"]:
        rows = [(move["kind"], move["id"], move["source"], move["target"]) for move in moves]
        print_table(("MOVED", "ID", "FROM", "TO"), rows)
    else:
        say("Nothing to move: the load is as even as it can be.")
    if not outcome["converged"]:
        warn("Not every node has confirmed yet. Follow that with: baryon wait")
