"""The edits that give a switch its layout, and those that take it away again."""

import re
from collections.abc import Collection, Mapping, Set

from controller.southbound.ovsdb.editor import MARK, Editor, changed, made
from controller.southbound.ovsdb.layout import Layout, WantedPort, datapath_of
from controller.southbound.ovsdb.replica import Replica
from controller.southbound.ovsdb.schema import Row

_DESCRIPTION = "other_config:dp-desc"
_DESCRIPTION_PREFIX = "baryon:"
# Neutron's agent has one for each peer. With its fixed address, it would take that peer's packets from ours.
_ML2_TUNNEL = re.compile("(vxlan|gre|geneve)-[0-9a-f]{8}")


def owner_of(bridge: Row) -> str | None:
    """The id of the node that the bridge was set up for."""
    description: str = bridge.other_config.get("dp-desc", "")
    return description.split(":")[1] if description.startswith(_DESCRIPTION_PREFIX) else None


def other_user(layout: Layout, known: bool) -> str | None:
    """What shows that something else uses a bridge whose flows Baryon would replace, if anything does.

    On a switch that is `known` to be this cloud's, or a bridge that Baryon has had, guests are no such sign.
    """
    for name in (layout.integration, layout.tunnel):
        bridge = layout.replica.bridges.get(name)
        if bridge is None or owner_of(bridge) == layout.node.id:
            continue
        had = known or made(bridge) or changed(bridge)
        signs = [
            *(f"the controller {row.target}" for row in bridge.controller if not (made(row) or changed(row))),
            *(
                f"the port {port.name}"
                for port in bridge.ports
                if port.name != name
                and not made(port)
                and not (had and any("iface-id" in each.external_ids for each in port.interfaces))
            ),
            *(["OVN's settings"] if "ovn-remote" in layout.root.external_ids else []),
        ]
        if signs:
            return (
                f"something else is using {name}, which has {signs[0]}. "
                "Stop that, and let Baryon replace its flows with --take-over."
            )
    return None


def unmapped_bridges(layout: Layout) -> set[str]:
    """Those that were set up as provider bridges, and are none now."""
    marked = {name for name, bridge in layout.replica.bridges.items() if _is_provider(bridge)}
    return marked - {layout.integration, layout.tunnel, *layout.providers.values()}


def set_up(
    editor: Editor, layout: Layout, plugs: Mapping[str, str], targets: tuple[str, ...], unmapped: Set[str]
) -> None:
    """`plugs` need not exist yet: the switch takes each once the shim has made it.

    The `unmapped` bridges lose their patch ports, but stay connected.
    """
    replica = layout.replica
    bridges = {name: _own_bridge(editor, layout, name) for name in (layout.integration, layout.tunnel)}
    for name, bridge in bridges.items():
        _connect(editor, layout, name, bridge, targets, "primary")
    for port in bridges[layout.tunnel].ports:
        if _ML2_TUNNEL.fullmatch(port.name):
            _remove_port(editor, replica, port)
    for name in {*layout.providers.values(), *unmapped}:
        bridges[name] = replica.bridges[name]
        # A primary controller would empty the operator's flow table, and take it over when unreachable.
        _connect(editor, layout, name, bridges[name], targets, "service")
    ports = [
        *layout.ports,
        *(WantedPort(layout.integration, name, "", {}, id_) for name, id_ in plugs.items()),
    ]
    for port in ports:
        if not layout.is_taken(port.name):
            _keep_port(editor, replica, port)
    _remove_others(editor, replica, bridges, {port.name for port in ports})
    if layout.datapath_type not in layout.root.datapaths:
        # The switch writes a datapath's capabilities only into a row that someone has made for them.
        datapath = editor.make(editor.api.db_create("Datapath"))
        editor.run(editor.api.db_add("Open_vSwitch", ".", "datapaths", {layout.datapath_type: datapath}))


def tear_down(editor: Editor, replica: Replica, root: Row) -> None:
    _remove_others(editor, replica, bridges=(), ports=())
    for datapath_type, datapath in root.datapaths.items():
        if made(datapath):
            editor.edit(root).delkey("datapaths", datapath_type)
        elif replica.has_zone_limits:
            limit_zones(editor, datapath, {})


def limit_zones(editor: Editor, datapath: Row, limits: Mapping[int, int]) -> None:
    """A zone that the operator has configured is left to them."""
    zones = datapath.ct_zones
    for number, zone in zones.items():
        if made(zone) and number in limits:
            editor.set(zone, {"limit": [limits[number]]})
    kept = {number: zone for number, zone in zones.items() if number in limits or not made(zone)}
    added = {
        n: editor.make(editor.api.db_create("CT_Zone", limit=[limits[n]])) for n in limits.keys() - zones
    }
    if added or len(kept) < len(zones):
        editor.edit(datapath).verify("ct_zones")
        editor.edit(datapath).ct_zones = {number: editor.edit(zone) for number, zone in kept.items()} | added


def _is_provider(bridge: Row) -> bool:
    return bool(owner_of(bridge)) and any(row.type == ["service"] for row in bridge.controller)


def _own_bridge(editor: Editor, layout: Layout, name: str) -> Row:
    bridge = layout.replica.bridges.get(name)
    if bridge is None:
        protocols = [f"OpenFlow1{minor}" for minor in range(6)]
        bridge = editor.make(
            editor.api.add_br(name, False), controller=[], protocols=protocols, datapath_type=""
        )
    if datapath_of(bridge) != layout.datapath_type:
        editor.set(bridge, {"datapath_type": layout.datapath_type})
    editor.set(bridge, {"fail_mode": ["secure"]})
    return bridge


def _connect(
    editor: Editor, layout: Layout, name: str, bridge: Row, targets: tuple[str, ...], controller_type: str
) -> None:
    editor.set(bridge, {_DESCRIPTION: f"{_DESCRIPTION_PREFIX}{layout.node.id}:{name}"})
    if bridge.protocols:  # none listed means all of them
        editor.set(bridge, {"protocols": sorted({*bridge.protocols, "OpenFlow15"})})
    rows = {row.target: row for row in bridge.controller if row.target in targets}
    # Edited in place, because replacing a bridge's only controller would empty its flow table.
    spares = [row for row in bridge.controller if row not in rows.values() and made(row)]
    for target in targets:
        if target not in rows and spares:
            rows[target] = spares.pop()
        elif target not in rows:
            rows[target] = editor.make(editor.api.db_create("Controller"))
            edited = editor.edit(bridge)
            edited.verify("controller")
            edited.controller = [*edited.controller, rows[target]]
        editor.set(
            rows[target],
            {
                "target": target,
                "type": [controller_type],
                "connection_mode": ["out-of-band"],
                "max_backoff": [1000],
                "inactivity_probe": [30000],
            },
        )
    for spare in spares:
        editor.edit(bridge).delvalue("controller", editor.edit(spare))


def _keep_port(editor: Editor, replica: Replica, wanted: WantedPort) -> None:
    port, interface = replica.ports.get(wanted.name), replica.interfaces.get(wanted.name)
    if interface is None or not replica.is_on(wanted.bridge, wanted.name):
        if port is not None:
            _remove_port(editor, replica, port)
        columns = {"type": wanted.type, "options": wanted.options, "external_ids": MARK}
        [interface] = editor.make(
            editor.api.add_port(wanted.bridge, wanted.name, False, **columns)
        ).interfaces
    editor.set(
        interface, {"type": wanted.type, "options": wanted.options, "external_ids:iface-id": wanted.port_id}
    )
    editor.set(interface, wanted.columns)


def _remove_port(editor: Editor, replica: Replica, port: Row) -> None:
    for bridge in replica.bridges.values():
        if replica.holds(bridge, port):
            editor.edit(bridge).delvalue("ports", editor.edit(port))


def _remove_others(
    editor: Editor, replica: Replica, bridges: Collection[str], ports: Collection[str]
) -> None:
    """Take Baryon's work off every bridge and port but these."""
    unwanted = [replica.ports[name] for name in replica.made_ports if name not in ports]
    for port in unwanted:
        _remove_port(editor, replica, port)
    for name, bridge in replica.bridges.items():
        if name not in bridges:
            ours = sum(replica.holds(bridge, port) for port in unwanted)
            _release(editor, bridge, in_use=replica.port_count(bridge) > ours + 1)


def _release(editor: Editor, bridge: Row, in_use: bool) -> None:
    if made(bridge) and not in_use:
        editor.edit(bridge).verify("ports")  # a guest may be plugged in at this very moment
        editor.run(editor.api.db_remove("Open_vSwitch", ".", "bridges", editor.edit(bridge)))
        return
    for controller in bridge.controller:
        if made(controller):
            editor.edit(bridge).delvalue("controller", editor.edit(controller))
        else:
            editor.restore(controller)
    # A bridge with guests stays, and stays secure: as a plain switch it would join their networks.
    if made(bridge):
        editor.set(bridge, {_DESCRIPTION: None})
    else:
        editor.restore(bridge, but="fail_mode" if in_use else "")
