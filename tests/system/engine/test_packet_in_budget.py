"""Each project pays for the packet-ins that it causes."""

from controller.engine.packet_ins import PACKET_INS_A_PROJECT, PacketInBudget, project_of
from controller.model.network import Network
from controller.model.port import Port
from controller.pipeline.packet_ins import PacketIn
from tests.support.rig import Rig

STRANGER = "02:00:00:00:00:01"


def test_a_project_that_has_spent_its_second_leaves_the_others_theirs():
    now = 0.0
    budget = PacketInBudget(lambda: now)

    assert sum(budget.admits("greedy") for _ in range(25_000)) == PACKET_INS_A_PROJECT
    assert budget.admits("quiet")
    now = 1.0
    assert budget.admits("greedy")


def test_a_packet_in_is_charged_to_its_port_or_else_its_macs_or_else_its_network(
    open_vswitch, tmp_path_factory
):
    with Rig(tmp_path_factory.mktemp("rig"), nodes=1) as rig:
        network = rig.network("10.0.0.0/24", project_id="owner", shared=True)
        red, blue = (rig.guest(network, project_id=each) for each in ("red", "blue"))
        rig.converge()
        view = rig.planner.view

        def charged(mac, source=0):
            frame = bytes(6) + bytes.fromhex(mac.replace(":", ""))
            asked = PacketIn("", frame, {"network": view.need(Network, network["id"]).key, "source": source})
            return rig.between_passes(lambda: project_of(view, asked))

        assert charged(blue["mac_address"], source=view.need(Port, red["id"]).key) == "red"
        assert charged(blue["mac_address"]) == "blue"
        assert charged(STRANGER) == "owner"
