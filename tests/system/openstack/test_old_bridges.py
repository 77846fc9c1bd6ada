"""What Nova does with an instance that `baryon node move` has taken off a qbr and a brq bridge.

This Nova plugs no brq, and Baryon asks for no qbr. So libvirt is given the old cards directly, and Nova's
database the old description of them.
"""

import json
import re
from contextlib import contextmanager
from functools import partial

import pytest

from controller.lab.errors import LabError
from controller.lab.ping import RunningPing
from controller.lab.wires import add_cable
from stack.layout import MGMT
from stack.programs import logs, run
from tests.system.openstack.instances import eventually, nova
from tests.system.openstack.test_moving import live_migrate


def sql(cloud, statement):
    options = "--no-defaults", f"--host={MGMT}", "--raw", "--skip-column-names"
    return run(cloud.mgmt, "mariadb", *options, f"--execute={statement}", "nova")


def cached_cards(cloud, web):
    return json.loads(
        sql(cloud, f"SELECT network_info FROM instance_info_caches WHERE instance_uuid='{web.id}'")
    )


def plug_the_old_way(cloud, web):
    """Returns the ports: that on a qbr, and that on a brq."""
    node, cards = web.node, cached_cards(cloud, web)
    hybrid, bridged = cards
    virsh, ip = partial(run, node, "virsh"), node.netns.ip
    domain = virsh("dumpxml", "--inactive", web.id)
    # Without a task, Nova would see the instance stop, and keep it stopped.
    sql(cloud, f"UPDATE instances SET task_state='powering-on' WHERE uuid='{web.id}'")
    virsh("destroy", web.id)
    for card, bridge in (
        (hybrid, f"qbr{hybrid['id'][:11]}"),
        (bridged, f"brq{bridged['network']['id'][:11]}"),
    ):
        tap = card["devname"]
        node.ovs.delete_port(tap)
        ip(f"link delete {tap}", f"link add {bridge} type bridge forward_delay 0", f"link set {bridge} up")
        domain, count = re.subn(
            f"<interface type='ethernet'>(\\s*<mac [^>]*>\\s*)<target dev='{tap}' managed='no'/>",
            f"<interface type='bridge'>\\1<source bridge='{bridge}'/><target dev='{tap}'/>",
            domain,
        )
        assert count == 1
    bridge, inner, outer = (prefix + hybrid["id"][:11] for prefix in ("qbr", "qvb", "qvo"))
    add_cable(node.netns, inner, node.netns, outer)
    ip(f"link set {inner} master {bridge}", f"link set {outer} up")
    node.add_interface(outer, hybrid["id"], hybrid["address"])
    (node.folder / "domain.xml").write_text(domain)
    virsh("define", node.folder / "domain.xml")
    virsh("start", web.id)
    sql(cloud, f"UPDATE instances SET task_state=NULL WHERE uuid='{web.id}'")

    hybrid["details"], bridged["type"] = {"port_filter": True, "ovs_hybrid_plug": True}, "bridge"
    sql(
        cloud,
        f"UPDATE instance_info_caches SET network_info='{json.dumps(cards)}' WHERE instance_uuid='{web.id}'",
    )
    return [cloud.admin.network.get_port(card["id"]) for card in cards]


def baryon_node_move(cloud, node, *words):
    """`--force` is for the gateway nodes, which a real move would not have yet."""
    return run(
        node, "baryon", "node", "move", "--timeout=120", "--force", *words, env=cloud.client_environment()
    )


@contextmanager
def libvirt_stopped(node):
    (node.processes / "libvirtd").kill()
    (node.folder / "run/libvirt/libvirt-sock").unlink()
    try:
        yield
    finally:
        node.start_libvirt()
    run(node, "virsh", "list")  # which waits until it has found its instances again


def finish(cloud, node, web):
    def is_refreshed():
        cards = cached_cards(cloud, web)
        return all(each["type"] == "ovs" and not each["details"]["ovs_hybrid_plug"] for each in cards)

    baryon_node_move(cloud, node, "--finish")
    eventually(is_refreshed, "Nova to read the ports again")
    # It can hang once libvirt has been away. As it starts, it plugs every card again.
    (node.processes / "nova-compute").kill()
    has_plugged = logs(node, "nova-compute", "Looking for unclaimed instances")
    node.start_nova()
    eventually(has_plugged, "nova-compute to take up its instances")


def assert_no_trace(node, port):
    assert port.id[:11] not in run(node, "ip", "link") + node.ovs.vsctl("show")


@pytest.fixture
def web(member, create, cleanup, front):
    """With two cards. It need not have booted."""
    api = member.network
    back = api.create_network(name="back")
    cleanup.callback(api.delete_network, back)
    api.create_subnet(network_id=back.id, ip_version=4, cidr="10.0.1.0/24", gateway_ip=None)
    web = create(cleanup, "web", networks=[{"uuid": front.id}, {"uuid": back.id}])
    web.wait_for("ACTIVE")
    [port] = [each for each in web.ports if each.network_id == front.id]
    web.floating_ip = api.create_ip(floating_network_id=api.find_network("public").id, port_id=port.id)
    return web


def test_nova_detaches_a_card_and_migrates_an_instance_that_has_moved(cloud, web):
    node, (first, second) = web.node, plug_the_old_way(cloud, web)
    web.wait_until_it_answers()
    before = web.boot_id
    with pytest.raises(LabError, match="libvirt is running"):
        baryon_node_move(cloud, node)

    with libvirt_stopped(node), RunningPing(cloud.mgmt, web.public_address) as ping:
        baryon_node_move(cloud, node)
        web.wait_until_it_answers()
    print(f"Pings lost in the move, at 100 a second: {ping.lost}")
    finish(cloud, node, web)
    web.check()
    web.lease("eth1")  # from a shim, which the old bridge did not reach

    nova(web.member, "DELETE", f"{web.path}/os-interface/{second.id}")
    eventually(lambda: len(web.ports) == 1, "the port to be detached")
    assert not web.try_to("ip link show eth1")[1]
    assert_no_trace(node, second)

    assert live_migrate(cloud, web) == "completed"
    web.check()
    assert web.boot_id == before
    assert_no_trace(node, first)


def test_nova_reboots_and_deletes_an_instance_that_has_moved(cloud, web):
    def move_afresh():
        ports = plug_the_old_way(cloud, web)
        with libvirt_stopped(web.node):
            baryon_node_move(cloud, web.node)
        finish(cloud, web.node, web)
        return ports

    move_afresh()
    before = run(web.node, "virsh", "domid", web.id)
    web.act("reboot", {"type": "HARD"})
    web.check()
    assert run(web.node, "virsh", "domid", web.id) != before

    node, ports = web.node, move_afresh()
    web.delete()
    for port in ports:
        assert_no_trace(node, port)
