"""The end of a move: provider bridges get the physical interfaces, and the agent's devices go."""

from controller.apps.nodes.moving import joins
from controller.apps.nodes.moving.cloud import Cloud
from controller.apps.nodes.moving.host import Host, Link, ip, vsctl
from controller.apps.nodes.moving.moving import movable_taps
from controller.apps.nodes.moving.plan import Plan


def plan(host: Host, gateway: bool, force: bool) -> Plan:
    cloud = Cloud(host)
    name, bridges = cloud.node["name"], host.network_bridges
    plan = Plan(f"{name} has no old bridges left.")
    cloud.check_node(plan)
    taps, left = movable_taps(host, cloud)
    if pending := [tap for tap in taps if not host.is_moved(tap)]:
        plan.refusals.append(f"{pending[0]} has yet to move. First run: baryon node move")
    if bridges and not (gateway or cloud.gateways):
        plan.refusals.append("Neutron's routers still serve. Finish its network nodes first, with --gateway.")
    if gateway and not (force or cloud.gateways) and (hosts := cloud.unmoved_hosts()):
        plan.refusals.append(f"instances have yet to move on {', '.join(hosts)}. Move them, or add --force.")
    if marked := sorted(tap for tap, link in host.links.items() if link.came_from):
        plan.add("Give up the way back", ip, *(f'link set dev {tap} alias ""' for tap in marked))

    doomed: list[str] = []
    uplinks: dict[str, list[tuple[Link, Link]]] = {}
    for bridge in bridges:
        wire = cloud.networks.get(bridge.name, {}).get("provider:physical_network") or ""
        for link in host.members(bridge.name):
            if link.name.startswith("tap") or link.name in joins.ends(bridge.name):
                is_agents = link.home and link.kind == "veth" and link.name not in cloud.ports
                doomed += [link.name] if is_agents else []
                if is_agents and bridge.name not in cloud.networks:
                    left.append(f"{link.name} is on {bridge.name}, whose network was not imported.")
            elif link.kind == "vxlan":
                doomed.append(link.name)
            elif wire in cloud.mappings:
                uplinks.setdefault(wire, []).append((bridge, link))
            else:
                left.append(f"{link.name} is on {bridge.name}, and {name} maps no physical network for that.")
        _check_unaddressed(plan, bridge)
    cards, release = {}, []
    for wire, provider in cloud.mappings.items():
        if wire in uplinks:
            cards[provider], commands = _free_card(plan, host, cloud, uplinks[wire])
            release += commands
        elif not (cloud.node["problems"] or _has_card(provider)):
            plan.refusals.append(
                f"{provider} has no interface, and no old bridge shows which is on {wire!r}. "
                f"Run: ovs-vsctl add-port {provider} INTERFACE"
            )
    if left and not force:
        plan.refusals += [*left, "Add --force to cut those off."]

    # One step, because nothing routes between the two.
    changes = [f"Hand {card} to {provider}" for provider, card in cards.items()]
    if becomes_gateway := gateway and not cloud.node["gateway"]:
        changes.append(f"Make {name} a gateway node")

    def take_over() -> None:
        if cards:
            _hand_over(cards, joins.outer_ends(host), release)
        if becomes_gateway:
            _become_gateway(cloud)

    if changes:
        plan.add(". ".join(changes), take_over)
    joins.add_removal(plan, host)
    if doomed := [*doomed, *(each.name for each in bridges)]:
        plan.add(f"Remove {', '.join(doomed)}", ip, *(f"link delete {each}" for each in doomed))
    cloud.add_marks(plan, dict.fromkeys(cloud.ports))
    return plan


def _check_unaddressed(plan: Plan, link: Link) -> None:
    if link.addresses:
        plan.refusals.append(
            f"the host would lose {link.addresses[0]}, its address on {link.name}. Take that elsewhere first."
        )


def _free_card(
    plan: Plan, host: Host, cloud: Cloud, members: list[tuple[Link, Link]]
) -> tuple[str, list[str]]:
    """A physical network's interface, and the commands that free it. `members` are each after its bridge."""
    cards, release = set(), []
    for bridge, link in members:
        is_tagged = cloud.networks[bridge.name]["provider:network_type"] == "vlan" and link.kind == "vlan"
        cards.add(link.parent if is_tagged else link.name)
        release.append(f"link delete {link.name}" if is_tagged else f"link set dev {link.name} nomaster")
    if len(cards) > 1 or not cards <= host.links.keys():
        plan.refusals.append(f"one physical network has several interfaces here: {', '.join(sorted(cards))}.")
        return "", []
    card = host.links[cards.pop()]
    _check_unaddressed(plan, card)
    if card.master not in ("", "ovs-system", *(bridge.name for bridge, _ in members)):
        plan.refusals.append(f"a provider bridge needs {card.name}, which belongs to {card.master}.")
    return card.name, release


def _has_card(provider: str) -> bool:
    return any("-to-" not in name for name in vsctl(f"list-ports {provider}").split())


def _hand_over(cards: dict[str, str], outers: list[str], release: list[str]) -> None:
    """OVSDB is told first, and so remembers each card. The switch takes it once its old bridge lets go."""
    vsctl(
        *(f"--if-exists del-port {each}" for each in outers),
        *(f"--may-exist add-port {provider} {card}" for provider, card in cards.items()),
        wait=False,
    )
    ip(*release)
    vsctl(*(f"wait-until Interface {card} ofport>0" for card in cards.values()))


def _become_gateway(cloud: Cloud) -> None:
    cloud.api.call("PUT", f"/nodes/{cloud.node['id']}", body={"node": {"gateway": True}})
    cloud.converge(60)
