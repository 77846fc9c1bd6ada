"""Controllers and switches die and come back."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller.lab.frames import datagram
from controller.lab.waiting import wait_until
from controller.model.port import Port
from tests.support.asking import ask
from tests.support.database import delete_while_down, locked
from tests.support.routing import EXPIRED, error_for


def mentions(cloud, mac):
    """The bridges that have a flow with this MAC, in a field or in a register."""
    digits = mac.replace(":", "")
    return [place for place, flows in cloud.tables().items() if digits in str(flows).replace(":", "")]


def test_a_restart_loses_no_ping_and_drops_the_ports_deleted_meanwhile(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db, doomed = (cloud.guest(network, on=node) for node in ("hv1", "hv2", "hv3"))
    assert web.pings(doomed.ip)
    assert mentions(cloud, doomed.mac)

    with web.keeps_pinging(db.ip) as ping:
        cloud.kill("controller1")
        delete_while_down(cloud, Port, doomed.port)
        ping.carry_on()
        cloud.start("controller1")
        ping.carry_on()

    assert ping.lost == 0
    assert not mentions(cloud, doomed.mac)
    assert not web.pings(doomed.ip)


def test_no_flow_is_deleted_while_the_database_is_locked(cloud):
    network = cloud.network("10.0.0.0/24")
    web, db = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")
    cloud.converge()
    tables = cloud.tables()
    cloud.kill("controller1")
    logs = [node.ovs.switch.log for node in cloud.lab.nodes.values()]

    def connections():
        return [len(re.findall(r"br-int<->tcp:\S+ connected", log.read_text())) for log in logs]

    before = connections()
    with web.keeps_pinging(db.ip) as ping, ThreadPoolExecutor() as background:
        with locked(cloud):
            starting = background.submit(cloud.lab.start, "controller1")
            wait_until(
                lambda: all(now > then for now, then in zip(connections(), before, strict=True)),
                "every switch to connect",
            )
            ping.carry_on(100)
            assert cloud.tables() == tables
        starting.result()
        cloud.start("controller1")
        ping.carry_on()

    assert ping.lost == 0
    assert cloud.tables() == tables


def test_a_switch_that_restarts_with_other_port_numbers_gets_everything_back(cloud):
    networks = cloud.network("10.0.0.0/24"), cloud.network("10.0.0.0/24", type="vlan", physnet="physnet1")
    pairs = [(cloud.guest(network, on="hv1"), cloud.guest(network, on="hv2")) for network in networks]
    cloud.await_gateways()  # until then, a new lab has a port that is about to go
    ovs = cloud.node("hv1").ovs
    ports = [
        port for bridge in ("br-int", "br-tun", "br-vlan") for port in ovs.vsctl("list-ports", bridge).split()
    ]
    numbers = {port: int(ovs.vsctl("get", "Interface", port, "ofport")) for port in ports}

    ovs.switch.kill()
    for port, number in numbers.items():
        ovs.vsctl("--no-wait", "set", "Interface", port, "ofport=[]", f"ofport_request={number + 100}")
    cloud.start("hv1-ovs")

    kept = [port for port in ports if int(ovs.vsctl("get", "Interface", port, "ofport")) == numbers[port]]
    assert all(port.startswith(("bfd-", "snat-")) for port in kept)  # flows name these by fixed numbers
    for web, db in pairs:
        db.capture().wait_for(web.send_to(db))  # the very first frame
        assert db.pings(web.ip)
    restored = cloud.tables()
    cloud.kill("controller1")
    cloud.kill("hv1-ovs")
    cloud.start("hv1-ovs")
    cloud.start("controller1")
    assert cloud.tables() == restored, "a fresh computation differs"


@pytest.mark.parametrize("slip", ["reload", "flows put back", "meters deleted"])
def test_packets_to_the_controller_are_limited_again_after_the_meters_were_lost(cloud, slip):
    red, blue = cloud.network("10.0.0.0/24"), cloud.network("10.0.1.0/24")
    router, guest, hv3 = cloud.router(red, blue), cloud.guest(red, on="hv3"), cloud.node("hv3")
    [interface] = cloud.api.list("port", device_id=router.id, network_id=red.id)
    probe = datagram((guest.mac, guest.ip), (interface["mac_address"], "10.0.1.77"), b"")

    if slip == "reload":
        hv3.reload_switch(cloud.lab.nodes.values())
    elif slip == "flows put back":
        cloud.freeze("controller1")
        with hv3.ovs.flows_saved():
            cloud.lab.kill("hv3-ovs")
            cloud.lab.start("hv3-ovs")
        assert any("controller(" in flow for flow in cloud.flows("hv3"))
        cloud.thaw("controller1")
    else:
        hv3.ovs.ofctl("del-meters", "br-int")
        assert {each["kind"] for each in ask(cloud, "diff")["differences"]} == {"meter"}
        cloud.api.call("POST", "/baryon/v1/repair")
    wait_until(lambda: ask(cloud, "diff")["in_step"], "the switch to be in step")

    def held_back():
        guest.send(*[probe] * 200)
        return re.search(r"^\d+: packet_count:[1-9]", hv3.ovs.ofctl("meter-stats", "br-int"), re.MULTILINE)

    wait_until(held_back, "a meter to drop some of the flood")
    wait_until(lambda: (error := error_for(guest, "10.0.1.77", ttl=1)) and error.kind == EXPIRED, "an answer")


def test_a_node_that_was_off_catches_up(cloud):
    network = cloud.network("10.0.0.0/24")
    web, gone = cloud.guest(network, on="hv3"), cloud.guest(network, on="hv2")

    cloud.kill("hv3")
    cloud.delete(gone.port)
    new = cloud.guest(network, on="hv1")
    assert not new.pings(web.ip)
    cloud.start("hv3")

    assert web.pings(new.ip)
    assert not mentions(cloud, gone.mac)
